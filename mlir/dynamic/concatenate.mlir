{#- stablehlo.concatenate with a free size. IREE's own lowering has a branch for each operand, and its SPIR-V
    takes the same operand in two of them. -#}
{% from "macros.mlir" import signature, measure, dims -%}
{% set y = results.y -%}
{{ signature(name, tensors, sizes, results) }} {
  %start0 = arith.constant 0 : index
  %y0 = tensor.empty({{ dims("y", y) }}) : {{ y }}
  {%- for tensor, type in tensors.items() %}{% set part = loop.index0 %}
  {{- measure(tensor, type) }}
  %y{{ part + 1 }} = tensor.insert_slice %{{ tensor }} into %y{{ part }}[
    {%- for each in range(y.rank) %}{{ "%start" ~ part if each == axis else 0 }}{{ ", " if not loop.last }}{% endfor -%}
  ] [
    {%- for size in type.shape %}{{ size if size is not none else "%" ~ tensor ~ "_d" ~ loop.index0 }}{{ ", " if not loop.last }}{% endfor -%}
  ] [{{ ([1] * y.rank) | join(", ") }}] : {{ type }} into {{ y }}
  {%- if type.shape[axis] is not none %}
  %{{ tensor }}_d{{ axis }} = arith.constant {{ type.shape[axis] }} : index
  {%- endif %}
  %start{{ part + 1 }} = arith.addi %start{{ part }}, %{{ tensor }}_d{{ axis }} : index
  {%- endfor %}
  return %y{{ tensors | length }} : {{ y }}
}
