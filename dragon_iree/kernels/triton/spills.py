"""What a kernel gives up where its tile would spill registers, as it may at a size that was not tuned."""

from dataclasses import replace

from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import Launch
from dragon_iree.kernels.triton.projection import STREAMED_STEP
from dragon_iree.kernels.triton.tiling import SMALLEST

# The constants that are only the length of a loop's step, so that no grid or array depends on them.
# Those in one string are halved together, and the next only when they can be no shorter.
STEPS = {
    bodies.chunk_output.chunk_output.fn: ("BK",),
    bodies.chunk_scores.partial_scores.fn: ("DEPTH",),
    bodies.chunk_states.chunk_states_scores.fn: ("BK DEPTH",),
    bodies.projection.input_gradient.fn: ("BK",),
    bodies.projection.project.fn: ("BK", "BM"),
    bodies.projection.weight_gradient.fn: ("BK",),
    bodies.rope.project_rope.fn: ("BM",),
    bodies.streamed.project.fn: ("BK",),
}
# A projection that cannot hold W reads it again for each step of tokens, so those steps must be long.
WITHOUT_WEIGHT = {"BM": 64, "BK": STREAMED_STEP}


def _holds_weight(launch: Launch) -> bool:
    """Whether it is a projection that keeps all of a wide W in registers, which a shorter BK would end."""
    is_projection = launch.body is bodies.projection.project
    return is_projection and launch.constants["BK"] >= launch.constants["D"] > STREAMED_STEP


def _in_more_parts(launch: Launch) -> Launch:
    parts = launch.constants.get("PARTS")
    if not parts or launch.constants["BN"] // parts <= SMALLEST:
        return launch
    return replace(launch, constants=launch.constants | {"PARTS": 2 * parts})


def _in_shorter_steps(launch: Launch) -> Launch:
    for names in ("BM",) if _holds_weight(launch) else STEPS.get(launch.body.fn, ()):
        steps = {name: launch.constants[name] or 0 for name in names.split()}
        if halves := {name: step // 2 for name, step in steps.items() if step > SMALLEST}:
            return replace(launch, constants=launch.constants | halves)
    return launch


def lighter(launch: Launch) -> list[Launch]:
    """The same work on the same grid, with the changes that were measured to cost the least first.

    More warps come late: where less would do, they took up to twice as long.
    """
    found = [launch]
    for warps in (launch.tile.warps, max(launch.tile.warps, 8)):
        uncapped = replace(launch, tile=replace(launch.tile, warps=warps, registers=0))
        found += uncapped, (finer := _in_more_parts(uncapped)), _in_shorter_steps(finer)
    found.append(last := _in_shorter_steps(found[-1]))
    if _holds_weight(launch):
        found.append(replace(last, constants=last.constants | WITHOUT_WEIGHT))
    return list({(each.tile, *each.constants.values()): each for each in found}.values())[1:]
