"""The estimate of a run's size sees the files that a brace pattern names."""

from gpuproc.io.find.first_look import input_files, looks_large


def test_the_files_of_a_brace_pattern_are_counted(tmp_path):
    paths = [tmp_path / f"part-{number}.tar" for number in ("08", "09", "10")]
    for path in paths:
        with path.open("wb") as file:
            file.truncate(1 << 32)
    pattern = f"{tmp_path}/part-{{08..10}}.tar"
    assert list(input_files([pattern], False)) == list(map(str, paths))
    assert looks_large([pattern], False)


def test_a_pattern_past_the_limit_is_left_for_the_plan_to_refuse(tmp_path):
    assert list(input_files([f"{tmp_path}/{{0..99999999999}}.tar"], False)) == []
