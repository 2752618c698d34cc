"""Some steps, such as RandAugment, move an image several times. Annotations follow one move at a time."""

from gpuproc.ops.chains.stages import Track


def with_single_moves(track: Track) -> Track:
    """The track with a stage for each move. Each may cut off corners, which one geometry cannot describe.

    A drawn step that makes several moves has `single_moves`, and none of them changes the image's size.
    """
    history = [
        stage._replace(drawn=move)
        for stage in track.history
        for move in (
            stage.drawn.single_moves(stage.source) if hasattr(stage.drawn, "single_moves") else [stage.drawn]
        )
    ]
    return track._replace(history=tuple(history))
