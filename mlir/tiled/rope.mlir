{#- Rope on a vector of latents. It has its own sine and cosine, as Vulkan's need only 11 bits. -#}
{% from "tiled/syntax.mlir" import let -%}
{% set V, Bits, Flags = "vector<%dxf32>" % lanes, "vector<%dxi32>" % lanes, "vector<%dxi1>" % lanes -%}

{% macro tensors_of(k) -%}
{{ k.tensor("position", 1, 1) }}
{{ k.tensor("starts", "T", 1) }}
{% for name in ("units", "rest") %}{{ k.tensor(name, 1, N) }}{% endfor %}
{%- endmacro %}

{% macro _number(name, value) %}%{{ name }} = arith.constant dense<{{ "%.12e" % value }}> : {{ V }}{% endmacro %}

{#- Taylor's series in %square, from its highest term. `divisors` are the terms' signed factorials. -#}
{% macro _series(result, divisors) -%}
  {{ _number(result ~ ".0", 1 / divisors[0]) }}
  {%- for divisor in divisors[1:] %}
  {{ _number(result ~ ".term" ~ loop.index, 1 / divisor) }}
  %{{ result if loop.last else result ~ "." ~ loop.index }} = vector.fma %{{ result }}.{{ loop.index0 }}, %square, %{{ result }}.term{{ loop.index }} : {{ V }}
  {%- endfor %}
{%- endmacro %}

{#- Defines %cos, and %sin with each lane's sign, for token `t` of batch row `b` at the latents from `column`. -#}
{% macro angles(k, b, t, column) -%}
  {%- if "starts" in tensors %}
  {{ k.load_index("document", "starts", b, t) }}
  {%- endif %}
  {#- After a reset the position is not read, as its row 1 is past the edge. #}
  {{ k.load("before", "position", b, "0 if document < 0 else 1" if "starts" in tensors else 0, 0) }}
  {{ k.load("stored_units", "units", 0, 0, column) }}
  {{ k.load("fine", "rest", 0, 0, column) }}
  %counts = arith.bitcast %before : {{ V }} to {{ Bits }}
  %start = vector.shuffle %counts, %counts {{ [0] * lanes }} : {{ Bits }}, {{ Bits }}
  %units = arith.bitcast %stored_units : {{ V }} to {{ Bits }}
  {% call let() %} offset = {{ t }} {{ "- max(document, 0)" if "starts" in tensors }} {% endcall %}
  %token = arith.index_castui %offset : index to i32
  %tokens = vector.broadcast %token : i32 to {{ Bits }}
  {% call let(Bits) %}
    moment = start + tokens
    phase = moment * units
  {% endcall %}
  %moment_f32 = arith.sitofp %moment : {{ Bits }} to {{ V }}
  %phase_f32 = arith.sitofp %phase : {{ Bits }} to {{ V }}
  {{ _number("unit", 2 ** -32) }}
  %coarse = arith.mulf %phase_f32, %unit : {{ V }}
  %turns = vector.fma %moment_f32, %fine, %coarse : {{ V }}

  // The nearest quarter turn, counted from a whole turn back, leaves an angle within pi / 4.
  {{ _number("four", 4) }}
  {{ _number("back", 4.5) }}
  {{ _number("step", -0.25) }}
  {{ _number("circle", 6.283185307179586) }}
  %quarters_f32 = vector.fma %turns, %four, %back : {{ V }}
  %quarters = arith.fptosi %quarters_f32 : {{ V }} to {{ Bits }}
  {% call let(Bits) %}
    whole = quarters - 4
    swaps = quarters & 1 != 0
    cos_is_negative = quarters + 1 & 2 != 0
    sin_is_negative = quarters & 2 != 0
  {% endcall %}
  %whole_f32 = arith.sitofp %whole : {{ Bits }} to {{ V }}
  %left = vector.fma %whole_f32, %step, %turns : {{ V }}
  %angle = arith.mulf %left, %circle : {{ V }}
  %square = arith.mulf %angle, %angle : {{ V }}
  {{ _series("even", (40320, -720, 24, -2, 1)) }}
  {{ _series("ratio", (362880, -5040, 120, -6, 1)) }}
  %odd = arith.mulf %ratio, %angle : {{ V }}
  {%- for name, own, other in (("cos", "even", "odd"), ("sin", "odd", "even")) %}
  %{{ name }}_size = arith.select %swaps, %{{ other }}, %{{ own }} : {{ Flags }}, {{ V }}
  %{{ name }}_negated = arith.negf %{{ name }}_size : {{ V }}
  %{{ "cos" if loop.first else "sine" }} = arith.select %{{ name }}_is_negative, %{{ name }}_negated, %{{ name }}_size : {{ Flags }}, {{ V }}
  {%- endfor %}
  %signs = arith.constant dense<{{ [-1.0, 1.0] * (lanes // 2) }}> : {{ V }}
  %sin = arith.mulf %sine, %signs : {{ V }}
{%- endmacro %}

{% macro turn(result, a, sin="sin") -%}
  %{{ result }}_partner = vector.shuffle %{{ a }}, %{{ a }} [
    {%- for lane in range(lanes) %}{{ lane + 1 - lane % 2 * 2 }}{{ ", " if not loop.last }}{% endfor %}] : {{ V }}, {{ V }}
  %{{ result }}_own = arith.mulf %{{ a }}, %cos : {{ V }}
  %{{ result }} = vector.fma %{{ result }}_partner, %{{ sin }}, %{{ result }}_own : {{ V }}
{%- endmacro %}
