{#- stablehlo.dynamic_iota, with its sizes on the host. -#}
{% from "macros.mlir" import signature, generate -%}
{{ signature(name, tensors, sizes, results) }} {
  {% call generate("y", results.y) %}
    %element = arith.index_cast %i{{ axis }} : index to {{ results.y.element }}
    linalg.yield %element : {{ results.y.element }}
  {%- endcall %}
  return %y : {{ results.y }}
}
