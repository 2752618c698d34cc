"""Archives, written and read by the standard library."""

import io
import tarfile
import zipfile

import cv2

from tests.cli.corpus import noise


def picture(seed=0, extension=".png", shape=(21, 30, 3)):
    return cv2.imencode(extension, noise(seed, shape))[1].tobytes()


def pictures(*names):
    return {name: picture(seed, name[name.rfind(".") :]) for seed, name in enumerate(names)}


def samples(count):
    """A WebDataset's members: a picture and two labels each."""
    members = {}
    for number in range(count):
        members[f"s/{number:03}.cls"] = b"%d" % number
        members[f"s/{number:03}.png"] = picture(number)
        members[f"s/{number:03}.meta.json"] = b'{"n": %d}' % number
    return members


def write_tar(path, members, format=tarfile.GNU_FORMAT, mode="w", mtime=1):
    """`members` are names with their bytes, or with the fields of a TarInfo."""
    with tarfile.open(path, mode, format=format) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.mtime = mtime
            if isinstance(content, dict):
                for field, value in content.items():
                    setattr(member, field, value)
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def read_tar(path):
    """The members in order, from an archive that has its proper end."""
    with tarfile.open(path, "r:") as archive:
        members = [(member.name, archive.extractfile(member).read()) for member in archive]
        archive.fileobj.seek(archive.offset)
        assert archive.fileobj.read() == bytes(1024)
    assert len(dict(members)) == len(members)
    return dict(members)


def offsets(path):
    """Each member's first header, by name."""
    with tarfile.open(path) as archive:
        return {member.name: member.offset for member in archive}
