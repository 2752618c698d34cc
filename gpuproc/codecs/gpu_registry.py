"""The codecs of a run on the GPU, in order. Each takes what it can, and the host takes the rest."""

from gpuproc.codecs.gpu import Decoder, Encoder
from gpuproc.codecs.host_encoder import HostEncoder
from gpuproc.codecs.jpeg.decode_cuda import JpegDecoder
from gpuproc.codecs.jpeg.encode_cuda import JpegEncoder
from gpuproc.codecs.png.decode_cuda import PngDecoder
from gpuproc.codecs.png.encode_cuda import PngEncoder
from gpuproc.codecs.raw_cuda import RawDecoder, RawEncoder
from gpuproc.codecs.tiff.decode_cuda import TiffDecoder
from gpuproc.codecs.tiff.encode_cuda import TiffEncoder

DECODERS: tuple[Decoder, ...] = (PngDecoder(), JpegDecoder(), RawDecoder(), TiffDecoder())
# The last is the host's.
ENCODERS: tuple[Encoder, ...] = (PngEncoder(), JpegEncoder(), RawEncoder(), TiffEncoder(), HostEncoder())
