{#- One launch of a kernel. Its constants are the sizes in order, and its bindings the tensors and results. -#}
{% from "macros.mlir" import signature, measure, shaped -%}
{{ signature(name, tensors, sizes, results) }} {
  {%- for tensor, type in tensors.items() %}{{ measure(tensor, type) }}{% endfor %}
  {%- for size in sizes %}
  %{{ size }}_i32 = arith.index_cast %{{ size }} : index to i32
  {%- endfor %}
  %{{ results | join(", %") }} = flow.dispatch @{{ symbol }}::@{{ symbol }}[%programs](%{{ sizes | join("_i32, %") }}_i32, %{{ tensors | join(", %") }})
    : ({{ "i32, " * sizes | length }}{% for tensor, type in tensors.items() %}{{ shaped(tensor, type) }}{{ ", " if not loop.last }}{% endfor %})
    -> ({% for result, type in results.items() %}{{ shaped(result, type) }}{{ ", " if not loop.last }}{% endfor %})
  return %{{ results | join(", %") }} : {{ results.values() | join(", ") }}
}
