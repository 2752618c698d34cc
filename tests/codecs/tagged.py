"""Metadata and colour profiles as cameras and editors write them."""

import struct

import imagecodecs
from PIL import Image

THUMBNAIL = b"\xff\xd8 the whole picture \xff\xd9"
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 xmlns:drone="http://www.dji.com/drone-dji/1.0/" xmlns:GImage="http://ns.google.com/photos/1.0/image/"
 exif:GPSLatitude="51,28.6N" drone:Longitude="12.3456" tiff:Orientation="1" GImage:Data="the whole picture">
<exif:GPSLongitude>12,20.7E</exif:GPSLongitude><exif:PixelXDimension>4000</exif:PixelXDimension>
<xmp:Thumbnails>the whole picture</xmp:Thumbnails><dc:title>Tom &amp; Zoë &lt;3</dc:title>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def camera_exif(orientation=6):
    """With a position, a maker note, sizes in pixels and a thumbnail."""
    exif = Image.Exif()
    exif.update({271: "Maker", 274: orientation, 256: 4000, 315: "Zoë".encode()})
    exif[34665] = {36867: "2020:01:02 03:04:05", 40962: 4000, 37500: b"the whole picture"}
    exif[34853] = {1: "N", 2: (51.0, 28.0, 40.0)}
    block = bytearray(exif.tobytes()[6:])
    struct.pack_into(">I", block, 10 + 12 * len(exif), len(block))
    second = struct.pack(">HHHIIHHIII", 2, 513, 4, 1, len(block) + 30, 514, 4, 1, len(THUMBNAIL), 0)
    return bytes(block) + second + THUMBNAIL


def display_p3():
    """With a plain gamma of 2.2."""
    primaries = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
    return imagecodecs.cms_profile("rgb", whitepoint=(0.3127, 0.329), primaries=primaries, gamma=2.2)
