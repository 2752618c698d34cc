"""The names that options accept. They live apart from the operations so that --help needs no NumPy."""

BORDERS = ("reflect101", "replicate", "reflect", "wrap", "constant")
ENCODINGS = ("raw", "kitti", "cityscapes", "sintel", "sgbm")
AXES = ("opencv", "opengl", "ros")
LAYOUTS = ("rgb", "rgba", "bgra")
COLORMAPS = ("hue", "turbo", "jet", "viridis", "magma", "inferno", "gray", "kitti")
REDUCTIONS = ("max", "max-abs", "argmax")
FILTER_KINDS = ("gaussian", "dog", "gabor", "hmax", "diff-of-gaussians", "hmax-s1")
NORMALIZATIONS = ("sum", "l2", "zero-mean-l2")
CODECS = ("auto", "cpu")
KINDS = ("picture", "mask", "depth", "disparity", "data")
SUBSAMPLINGS = ("420", "444")
EXISTING = ("fail", "overwrite", "skip")
