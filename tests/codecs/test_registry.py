"""The registry knows the formats' extensions without importing them, so the two must agree."""

from gpuproc.codecs import registry

FORMATS = [format for module in registry.MODULES for format in registry.formats_in(module)]


def extensions(formats):
    return {extension for format in formats for extension in format.extensions}


def test_each_module_has_the_listed_extensions():
    found = {module: extensions(registry.formats_in(module)) for module in registry.MODULES}
    assert found == {module: set(listed.split()) for module, listed in registry.MODULES.items()}


def test_the_lossy_and_the_unwritten_extensions_are_those_of_such_formats():
    assert extensions(each for each in FORMATS if each.is_always_lossy) == registry.LOSSY_EXTENSIONS
    assert extensions(each for each in FORMATS if not each.is_written) == registry.UNWRITTEN_EXTENSIONS
