from dragon_iree.conformance import _burn_dragon, _fused, _handling, _layer, _numbers, _packed

CASES = {
    case.name: case
    for module in (_numbers, _handling, _burn_dragon, _fused, _layer, _packed)
    for case in module.CASES
}
