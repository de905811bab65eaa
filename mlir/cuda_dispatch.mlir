{#- One launch of a PTX kernel, over a one-dimensional grid. Its parameters are the buffers in order and
    then the i32 constants; the spare ones fill the scratch pointers that Triton appends. -#}
{% from "macros.mlir" import signature, measure, shaped -%}
{% set scalars = sizes[1:] -%}
{% set constants = scalars | length + code.spare -%}
{{ signature(name, tensors, sizes, results) }} {
  {%- for tensor, type in tensors.items() %}{{ measure(tensor, type) }}{% endfor %}
  {%- for scalar in scalars %}
  %{{ scalar }}_i32 = arith.index_cast %{{ scalar }} : index to i32
  {%- endfor %}
  %spare = arith.constant 0 : i32
  {%- if code.descriptor_bytes %}
  // Each program builds its own TMA descriptors in global memory.
  %descriptor_bytes = arith.constant {{ code.descriptor_bytes }} : index
  %descriptors_d0 = arith.muli %programs, %descriptor_bytes : index
  {%- endif %}
  {% for result in results %}%{{ result }}{{ ", " if not loop.last }}{% endfor %}{{ ", %descriptors" if code.descriptor_bytes }}
    = hal.dispatch.extern "{{ kernel }}"[%programs](
      {%- for scalar in scalars %}%{{ scalar }}_i32, {% endfor %}{{ "%spare, " * code.spare }}
      {%- for tensor in tensors %}%{{ tensor }}{{ ", " if not loop.last }}{% endfor %})
    : ({{ "i32, " * constants }}{% for tensor, type in tensors.items() %}{{ shaped(tensor, type) }}{{ ", " if not loop.last }}{% endfor %})
    -> ({% for result, type in results.items() %}{{ shaped(result, type) }}{{ ", " if not loop.last }}{% endfor %}
      {{- ", tensor<?xi8>{%descriptors_d0}" if code.descriptor_bytes }})
    count(%device: !hal.device, %workload: index) -> (index, index, index) {
      %one = arith.constant 1 : index
      hal.return %workload, %one, %one : index, index, index
    }
    layout(#hal.pipeline.layout<constants = {{ constants }}, bindings = [
      {%- for tensor in tensors %}
      #hal.pipeline.binding<storage_buffer, ReadOnly>,
      {%- endfor %}
      {%- for result in range(results | length + (1 if code.descriptor_bytes else 0)) %}
      #hal.pipeline.binding<storage_buffer>{{ "," if not loop.last }}
      {%- endfor %}
    ]>)
    objects({
      #hal.executable.target<"cuda", "cuda-nvptx-fb"> ordinal(0) = [#hal.executable.object<{path = "{{ file }}"}>]
    })
    <workgroup_size = [{{ code.threads }} : index, 1 : index, 1 : index], workgroup_local_memory = {{ code.shared_bytes }}>
  return {% for result in results %}%{{ result }}{{ ", " if not loop.last }}{% endfor %} : {{ results.values() | join(", ") }}
}
