{% from "macros.mlir" import signature, measure, dims, shaped, generate -%}

{% macro _ref(access, type) -%}
!iree_tensor_ext.dispatch.tensor<{{ access }}:{{ type }}>
{%- endmacro %}

{% macro _whole(tensor, type) -%}
offsets = [{{ ([0] * type.rank) | join(", ") }}], sizes = [
  {%- for size in type.shape %}{{ size if size is not none else "%" ~ tensor ~ "_d" ~ loop.index0 }}{{ ", " if not loop.last }}{% endfor -%}
], strides = [{{ ([1] * type.rank) | join(", ") }}]
{%- endmacro %}

{% macro _braced(tensor, type) -%}
{% if type.dynamic %}{{ "{" }}{{ dims(tensor, type) }}{{ "}" }}{% endif %}
{%- endmacro %}

{#- A function that is one dispatch, with the result y. The caller's block yields the element at %i0, %i1, ...
    It sees each tensor and size by name, and each tensor's dimensions as %<tensor>_d<axis>.
    IREE would fuse whatever makes an operand into a block that reads it by index, and then often fail. It fuses
    nothing into a dispatch that is already formed. -#}
{% macro each_element(name, tensors, sizes, results) -%}
{% set y, all, scalars = results.y, dict(tensors, **results), sizes | list -%}
{% for tensor, type in all.items() %}{% for axis in type.dynamic %}{{ scalars.append(tensor ~ "_d" ~ axis) or "" }}{% endfor %}{% endfor -%}
{% set block = caller() -%}
{{ signature(name, tensors, sizes, results) }} {
  {%- for tensor, type in tensors.items() %}{{ measure(tensor, type) }}{% endfor %}
  %result = flow.dispatch.workgroups(%{{ (tensors | list + scalars) | join(", %") }})
      : ({% for tensor, type in tensors.items() %}{{ shaped(tensor, type) }}{{ ", " if not loop.last }}{% endfor %}{{ ", index" * scalars | length }})
      -> ({{ shaped("y", y) }}) = (
      {%- for tensor, type in tensors.items() %}%{{ tensor }}_ref: {{ _ref("readonly", type) }}, {% endfor %}
      {%- for scalar in scalars %}%{{ scalar }}: index, {% endfor %}%y_ref: {{ _ref("writeonly", y) }}) {
    {%- for tensor, type in all.items() %}{% for size in type.shape %}{% if size is not none %}
    %{{ tensor }}_d{{ loop.index0 }} = arith.constant {{ size }} : index
    {%- endif %}{% endfor %}{% endfor %}
    {%- for tensor, type in tensors.items() %}
    %{{ tensor }} = iree_tensor_ext.dispatch.tensor.load %{{ tensor }}_ref, {{ _whole(tensor, type) }}
        : {{ _ref("readonly", type) }}{{ _braced(tensor, type) }} -> {{ type }}
    {%- endfor %}
    {% call generate("y", y) %}{{ block }}{% endcall %}
    iree_tensor_ext.dispatch.tensor.store %y, %y_ref, {{ _whole("y", y) }}
        : {{ y }} -> {{ _ref("writeonly", y) }}{{ _braced("y", y) }}
    flow.return
  }
  return %result : {{ y }}
}
{%- endmacro %}

{#- Defines %<name>, the first index from `low` to `high` that fails a test, or else `high`. The caller's block
    defines %holds for %middle. -#}
{% macro bisect(name, low, high) -%}
    %{{ name }}, %{{ name }}_again = scf.while (%low = {{ low }}, %high = {{ high }}) : (index, index) -> (index, index) {
      %is_open = arith.cmpi slt, %low, %high : index
      scf.condition(%is_open) %low, %high : index, index
    } do {
    ^bb0(%low: index, %high: index):
      %unit = arith.constant 1 : index
      %both = arith.addi %low, %high : index
      %middle = arith.shrui %both, %unit : index
      {{- caller() }}
      %above = arith.addi %middle, %unit : index
      %next_low = arith.select %holds, %above, %low : index
      %next_high = arith.select %holds, %high, %middle : index
      scf.yield %next_low, %next_high : index, index
    }
{%- endmacro %}
