"""Corrects the shaders that IREE has made for Vulkan, before it writes them out."""

from typing import Any

from iree.compiler import ir

from dragon_iree.compiler._ir import walk

# With only these, an invocation can tell itself from another by its local id alone.
PLAIN_BUILT_INS = {"LocalInvocationId", "WorkgroupId", "NumWorkgroups"}


def _declare_version(shader: Any) -> None:
    """IREE writes shaders by the rules of SPIR-V 1.4 but labels most of them 1.0, which is invalid."""
    version, _, rest = str(shader.attributes["vce_triple"]).partition(",")
    shader.attributes["vce_triple"] = ir.Attribute.parse(f"{max(version, '#spirv.vce<v1.4')},{rest}")


def _mark_sums_in_memory(shader: Any) -> None:
    """IREE's own code adds into its result's buffer, in a loop. NVIDIA's driver moves that load out of the
    loop, which leaves only the last term, unless the buffer is marked coherent.
    """
    uses: dict[str, set[str]] = {}
    for address in walk(shader, "spirv.mlir.addressof"):
        uses.setdefault(address.attributes["variable"].value, set()).update(
            access.owner.operation.name
            for chain in address.result.uses
            for pointer in chain.owner.results
            for access in pointer.uses
        )
    for variable in walk(shader, "spirv.GlobalVariable"):
        used = uses.get(variable.attributes["sym_name"].value, set())
        if "binding" in variable.attributes and used >= {"spirv.Load", "spirv.Store"}:
            variable.attributes["coherent"] = ir.UnitAttr.get()


def _drop_twin_invocations(shader: Any) -> None:
    """For some sizes IREE gives a workgroup an axis that its code never asks about. The invocations along it
    do the same work, so where that is a sum in memory they race.
    """
    built_in = {
        variable.attributes["sym_name"].value: variable.attributes["built_in"].value
        for variable in walk(shader, "spirv.GlobalVariable")
        if "built_in" in variable.attributes
    }
    readers = [
        reader.owner.operation
        for address in walk(shader, "spirv.mlir.addressof")
        if built_in.get(address.attributes["variable"].value) == "LocalInvocationId"
        for load in address.result.uses
        for reader in load.owner.result.uses
    ]
    if set(built_in.values()) - PLAIN_BUILT_INS or any(op.name != "spirv.CompositeExtract" for op in readers):
        return
    asked = {op.attributes["indices"][0].value for op in readers}
    for mode in walk(shader, "spirv.ExecutionMode"):
        if "LocalSize" in str(mode.attributes["execution_mode"]):
            one = ir.Attribute.parse("1 : i32")
            sizes = [size if axis in asked else one for axis, size in enumerate(mode.attributes["values"])]
            mode.attributes["values"] = ir.ArrayAttr.get(sizes)


def mend(translated: bytes) -> bytes:
    """`translated` is the module after IREE's executable-targets phase."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(translated)
        for shader in walk(module.operation, "spirv.module"):
            _declare_version(shader)
            _mark_sums_in_memory(shader)
            _drop_twin_invocations(shader)
        return module.operation.get_asm(binary=True)
