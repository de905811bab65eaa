{#- How a kernel reaches its sizes and its buffers. -#}
{% from "tiled/syntax.mlir" import let -%}
{% set V = "vector<%dxf32>" % lanes -%}
{% set Layout -%}
#hal.pipeline.layout<constants = {{ scalars | length }}, bindings = [
  {%- for written in bindings %}#hal.pipeline.binding<storage_buffer{{ ", ReadOnly" if not written }}>{{ ", " if not loop.last }}{% endfor %}]>
{%- endset %}

{#- Defines each size under its own name, %tile and %thread. Every function starts with it. -#}
{% macro sizes() -%}
  {%- for scalar in scalars %}
  %{{ scalar }}.i32 = hal.interface.constant.load layout({{ Layout }}) ordinal({{ loop.index0 }}) : i32
  %{{ scalar }} = arith.index_castui %{{ scalar }}.i32 : i32 to index
  {%- endfor %}
  %workgroup_x = hal.interface.workgroup.id[0] : index
  %workgroup_y = hal.interface.workgroup.id[1] : index
  %thread = {{ "arith.constant 0 : index" if engine_name == "cpu" else "gpu.thread_id x" }}
  {% call let() %} tile = workgroup_y * {{ grid_width }} + workgroup_x {% endcall %}
{%- endmacro %}

{#- Defines %buffer: the binding that holds a tensor, as a memref<?x element>.
    Its length must be stated, and nothing reads it: the accessors keep within the tensor themselves. -#}
{% macro buffer(name, element) -%}
  {% set binding = tensors[name].binding -%}
  %no_offset = arith.constant 0 : index
  %unbounded = arith.constant {{ 2 ** 27 }} : index
  %buffer = hal.interface.binding.subspan layout({{ Layout }}) binding({{ binding }}) alignment(16) offset(%no_offset)
    {{ "flags(ReadOnly)" if not bindings[binding] }} : {{ Buffer(element) }}{ %unbounded }
{%- endmacro %}

{% macro Buffer(element) -%}
memref<?x{{ element }}, #hal.descriptor_type<storage_buffer>>
{%- endmacro %}
