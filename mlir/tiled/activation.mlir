{#- The projection's last step. Defines %new from %sum, x W at a `row` and `column` of matrix %bh.
    The kernel has defined what `given` names, out of %threshold and %mask. -#}
{% from "tiled/syntax.mlir" import let -%}
{% macro activate(k, row, column, given=()) -%}
  {%- set V = k.vector %}
  {{ k.load("bias", "bias", 0, "h", column) if "bias" in tensors }}
  {{ k.load_one("threshold", "threshold", 0, 0, 0) if "threshold" not in given }}
  {{ k.load("mask", "mask", 0, 0, column) if "mask" not in given }}
  %shift = arith.subf {{ "%bias" if "bias" in tensors else "%zeros" }}, %threshold : {{ V }}
  %excess = arith.addf %sum, %shift : {{ V }}
  {%- if "grad" in tensors %}
  {{ k.load("grad", "grad", "bh", row, column) }}
  {%- endif %}
  %{{ "own" if "gate" in tensors else "passed" }} = arith.mulf {{ "%grad" if "grad" in tensors else "%excess" }}, %mask : {{ V }}
  {%- if "gate" in tensors %}
  {{ k.load("gate", "gate", "bh", row, column) }}
  %passed = arith.mulf %own, %gate : {{ V }}
  {%- endif %}
  // The ReLU is judged on bits. A driver may turn a comparison of floats into a max, which hides a NaN.
  {%- set Bits = "vector<%dxi32>" % lanes %}
  %excess_bits = arith.bitcast %excess : {{ V }} to {{ Bits }}
  %mask_bits = arith.bitcast %mask : {{ V }} to {{ Bits }}
  {% call let(Bits) %} closed = excess_bits <= 0xFF800000 or excess_bits == 0 or mask_bits << 1 == 0 {% endcall %}
  %new = arith.select %closed, %zeros, %passed : vector<{{ lanes }}xi1>, {{ V }}
{%- endmacro %}
