{#- out[h,0,k] = g^k and out[h,1,k] = k g^(k-1), for k up to C, from products alone. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% set Counts, Truths = "vector<%dxi32>" % lanes, "vector<%dxi1>" % lanes -%}
{% call k.executable() %}
{{ k.tensor("decay", H, 1) }}
{{ k.tensor("out", 2, C + 1) }}
{% call k.each_vector(C + 1) %}
  {{ k.load_one("square0", "decay", 0, "line // 2", 0) }}
  {%- for name in ("line", "column") %}
  %{{ name }}_i32 = arith.index_castui %{{ name }} : index to i32
  %{{ name }}s_here = vector.broadcast %{{ name }}_i32 : i32 to {{ Counts }}
  {%- endfor %}
  %lane = arith.constant dense<{{ range(lanes) | list }}> : {{ Counts }}
  {% call let(Counts) %}
    k = columns_here + lane
    factor = k if lines_here & 1 == 1 else 1
    exponent = max(k - (lines_here & 1), 0)
  {% endcall %}
  {%- for name, number in (("half", 0.5), ("one", 1.0), ("two", 2.0)) %}
  %{{ name }} = arith.constant dense<{{ number }}> : {{ V }}
  {%- endfor %}
  %power0 = arith.sitofp %factor : {{ Counts }} to {{ V }}
  // Each squaring doubles a rounding error. Near 1 the distance from 1 is squared, which keeps its accuracy.
  %size = math.absf %square0 : {{ V }}
  %distance0 = arith.subf %size, %one : {{ V }}
  {%- for bit in range(C.bit_length()) %}
  {% call let(Counts) %} counts{{ bit }} = exponent & {{ 2 ** bit }} != 0 {% endcall %}
  %times{{ bit }} = arith.mulf %power{{ bit }}, %square{{ bit }} : {{ V }}
  %power{{ bit + 1 }} = arith.select %counts{{ bit }}, %times{{ bit }}, %power{{ bit }} : {{ Truths }}, {{ V }}
  %plus_two{{ bit }} = arith.addf %distance{{ bit }}, %two : {{ V }}
  %distance{{ bit + 1 }} = arith.mulf %distance{{ bit }}, %plus_two{{ bit }} : {{ V }}
  %how_far{{ bit }} = math.absf %distance{{ bit + 1 }} : {{ V }}
  %is_near{{ bit }} = arith.cmpf olt, %how_far{{ bit }}, %half : {{ V }}
  %near{{ bit }} = arith.addf %distance{{ bit + 1 }}, %one : {{ V }}
  %far{{ bit }} = arith.mulf %square{{ bit }}, %square{{ bit }} : {{ V }}
  %square{{ bit + 1 }} = arith.select %is_near{{ bit }}, %near{{ bit }}, %far{{ bit }} : {{ Truths }}, {{ V }}
  {%- endfor %}
  {{ k.store("out", "line // 2", "line % 2", "column", "power%d" % C.bit_length()) }}
{% endcall %}
{% endcall %}
