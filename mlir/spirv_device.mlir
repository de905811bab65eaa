{#- A Vulkan or Metal device that has what a target needs, and no more. The subgroup size is for IREE's own code
    generator, which wants one; without `cooperative`, nothing uses a subgroup operation. -#}
#hal.device.target<"{{ api }}", [#hal.executable.target<"{{ api }}-spirv", "{{ format }}", {
  iree_codegen.target_info = #iree_gpu.target<arch = "", features = "spirv:v1.6,cap:Shader", wgp = <
    {%- if cooperative %}
    compute = fp32|fp16|int32|int16, storage = b32, subgroup = none,
    mma = [<NV_WMMA_F32_16x16x16_F16>], subgroup_size_choices = [{{ cooperative.subgroup }}],
    {%- else %}
    compute = fp32|int32, storage = b32, subgroup = none, subgroup_size_choices = [64],
    {%- endif %}
    max_workgroup_sizes = [{{ invocations }}, 128, 64], max_thread_count_per_workgroup = {{ invocations }},
    max_workgroup_memory_bytes = {{ shared_bytes }}, max_workgroup_counts = [65535, 65535, 65535]>>}>]>
