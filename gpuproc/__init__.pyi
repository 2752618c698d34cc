# The public names. Editors read this file, and so does core/exports.py, which loads each on first use.
from gpuproc.api.audit_files import audit_files as audit_files
from gpuproc.api.batches import batches as batches
from gpuproc.api.load import load as load
from gpuproc.api.run import run as run
from gpuproc.api.summarize import summarize as summarize
from gpuproc.codecs.files import imread as imread, imwrite as imwrite
from gpuproc.core.errors import (
    Error as Error,
    FatalError as FatalError,
    InputError as InputError,
    InputWarning as InputWarning,
    UsageError as UsageError,
)
from gpuproc.cuda.image import DeviceImage as DeviceImage
from gpuproc.engine.results import Result as Result
from gpuproc.loader.mixing import CutMix as CutMix, MixUp as MixUp
from gpuproc.ops.augment.affine import RandomAffine as RandomAffine, RandomRotation as RandomRotation
from gpuproc.ops.augment.blur.step import GaussianBlur as GaussianBlur
from gpuproc.ops.augment.color.steps import (
    ColorJitter as ColorJitter,
    RandomGrayscale as RandomGrayscale,
    RandomSolarize as RandomSolarize,
)
from gpuproc.ops.augment.crop import RandomResizedCrop as RandomResizedCrop
from gpuproc.ops.augment.erasing.step import RandomErasing as RandomErasing
from gpuproc.ops.augment.flip import RandomFlip as RandomFlip, RandomVerticalFlip as RandomVerticalFlip
from gpuproc.ops.augment.policies import RandAugment as RandAugment, TrivialAugmentWide as TrivialAugmentWide
from gpuproc.ops.augment.sizes import (
    RandomResize as RandomResize,
    RandomShortestSize as RandomShortestSize,
    ScaleJitter as ScaleJitter,
)
from gpuproc.ops.augment.window import RandomCrop as RandomCrop
from gpuproc.ops.chains.compound import (
    RandomApply as RandomApply,
    RandomChoice as RandomChoice,
    Views as Views,
)
from gpuproc.stereo.calibration import (
    Calibration as Calibration,
    Rig as Rig,
    load_calibration as load_calibration,
)
from gpuproc.stereo.encoding import Encoding as Encoding

__version__: str

# One line for each operation, which also gives it its command. `gpuproc --help` lists them in this order.
# isort: off
from gpuproc.ops.pyrdown.function import PyrDown as PyrDown, pyrdown as pyrdown
from gpuproc.ops.resize.function import Resize as Resize, resize as resize
from gpuproc.ops.crop.function import Crop as Crop, crop as crop
from gpuproc.ops.tile.function import Tile as Tile, tile as tile
from gpuproc.ops.rotate.function import Rotate as Rotate, rotate as rotate
from gpuproc.ops.minmax.function import MinMax as MinMax, minmax as minmax
from gpuproc.ops.stats.function import Stats as Stats, stats as stats
from gpuproc.ops.reproject.function import Reproject as Reproject, reproject as reproject
from gpuproc.ops.colordisp.function import ColorDisp as ColorDisp, colordisp as colordisp, legend as legend
from gpuproc.ops.makefilter.function import makefilter as makefilter, preview as preview
from gpuproc.ops.filter.function import Filter as Filter, filter as filter
from gpuproc.ops.convert.function import Convert as Convert, convert as convert
from gpuproc.ops.score.function import Score as Score, score as score
from gpuproc.ops.rectify.function import Rectify as Rectify, rectify as rectify
from gpuproc.ops.compare.function import Compare as Compare, compare as compare
from gpuproc.ops.audit.function import Audit as Audit, audit as audit
from gpuproc.ops.match.function import Match as Match, match as match
