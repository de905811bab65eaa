"""Corrects the shaders that IREE has made for Vulkan, before it writes them out."""

from typing import Any

from iree.compiler import ir

from dragon_iree._core.errors import DragonError
from dragon_iree.compiler.lowering.builders import walk

# With only these, an invocation can tell itself from another by its local id alone.
PLAIN_BUILT_INS = {"LocalInvocationId", "WorkgroupId", "NumWorkgroups"}
WRONG = "IREE would write a wrong shader for this function; build it for another target"
# The attribute in which each op says how it accesses memory.
ACCESSES = {
    **dict.fromkeys(("spirv.Load", "spirv.Store"), "memory_access"),
    **dict.fromkeys(
        ("spirv.KHR.CooperativeMatrixLoad", "spirv.KHR.CooperativeMatrixStore"), "memory_operand"
    ),
}


def _declare_version(shader: Any) -> None:
    """IREE writes shaders by the rules of SPIR-V 1.4 but labels most of them 1.0, which is invalid."""
    version, _, rest = str(shader.attributes["vce_triple"]).partition(",")
    shader.attributes["vce_triple"] = ir.Attribute.parse(f"{max(version, '#spirv.vce<v1.4')},{rest}")


def _declare_memory_model(shader: Any) -> None:
    """Cooperative matrices need Vulkan's memory model, and IREE declares GLSL's.

    In Vulkan's, a barrier orders only the accesses that are marked as shared between invocations, and only if
    it makes them available and visible. SPIR-V 1.6 also promises full subgroups, which the tiles count on.
    """
    capabilities = str(shader.attributes["vce_triple"]).partition("[")[2]
    shader.attributes["vce_triple"] = ir.Attribute.parse(
        f"#spirv.vce<v1.6, [VulkanMemoryModel, {capabilities}"
    )
    shader.attributes["memory_model"] = ir.Attribute.parse("#spirv.memory_model<Vulkan>")
    for op in walk(shader, None):
        if op.name in ACCESSES and "Workgroup" in str(op.operands[0].type):
            op.attributes[ACCESSES[op.name]] = ir.Attribute.parse("#spirv.memory_access<NonPrivatePointer>")
        elif op.name == "spirv.ControlBarrier":
            op.attributes["memory_semantics"] = ir.Attribute.parse(
                "#spirv.memory_semantics<AcquireRelease|WorkgroupMemory|MakeAvailable|MakeVisible>"
            )
        elif op.name.startswith("spirv.Atomic"):
            # The scope of the whole device is a feature of its own, and one queue runs a dispatch.
            op.attributes["memory_scope"] = ir.Attribute.parse("#spirv.scope<QueueFamily>")


def _retype_matrices(shader: Any) -> None:
    """MLIR has no fragments of bf16. A kernel loads its operands from shared memory as they lie, and only
    multiplies them, so naming their type is all that it takes.
    """
    for op in walk(shader, "spirv.KHR.CooperativeMatrixLoad"):
        op.result.set_type(ir.Type.parse(str(op.result.type).replace("xf16,", "xbf16,")))
    head, capabilities, extensions = str(shader.attributes["vce_triple"]).split("[")
    shader.attributes["vce_triple"] = ir.Attribute.parse(
        f"{head}[BFloat16TypeKHR, BFloat16CooperativeMatrixKHR, {capabilities}[SPV_KHR_bfloat16, {extensions}"
    )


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


def _refuse_merged_branches(shader: Any) -> None:
    """IREE makes one block of two that differ only in a value, and then writes out one value for both."""
    for branch in walk(shader, "spirv.BranchConditional"):
        _, *passed = branch.operands
        half = len(passed) // 2
        if branch.successors[0] == branch.successors[1] and passed[:half] != passed[half:]:
            raise DragonError(WRONG)


def _refuse_missing_barriers(shader: Any) -> None:
    shares = any(
        "Workgroup>" in str(each.attributes["type"]) for each in walk(shader, "spirv.GlobalVariable")
    )
    modes = [
        each
        for each in walk(shader, "spirv.ExecutionMode")
        if "LocalSize" in str(each.attributes["execution_mode"])
    ]
    is_alone = all(size.value == 1 for mode in modes for size in mode.attributes["values"])
    if shares and not is_alone and not walk(shader, "spirv.ControlBarrier"):
        raise DragonError(WRONG)


def mend(translated: bytes, bf16_matrices: bool) -> bytes:
    """`translated` is the module after IREE's executable-targets phase."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(translated)
        for shader in walk(module.operation, "spirv.module"):
            _refuse_merged_branches(shader)
            if "CooperativeMatrixKHR" in str(shader.attributes["vce_triple"]):
                _declare_memory_model(shader)
                if bf16_matrices:
                    _retype_matrices(shader)
            else:
                _declare_version(shader)
                _mark_sums_in_memory(shader)
            _drop_twin_invocations(shader)
            _refuse_missing_barriers(shader)
        return module.operation.get_asm(binary=True)
