{#- The projection's last steps with dropout, forward and back. `ops/projection` defines both. -#}
{% from "tiled/syntax.mlir" import let -%}
{% set V, Bits, Flags = "vector<%dxf32>" % lanes, "vector<%dxi32>" % lanes, "vector<%dxi1>" % lanes -%}

{% macro tensors_of(k) -%}
{% for name in ("seed", "rate") %}{{ k.tensor(name, 1, 1) }}{% endfor %}
{{ k.tensor("gated", "T", N) }}
{%- endmacro %}

{% macro _scale(k) -%}
  {{ k.load_one("rate", "rate", 0, 0, 0) }}
  %ones = arith.constant dense<1.0> : {{ V }}
  %spared = arith.subf %ones, %rate : {{ V }}
  %scale = arith.divf %ones, %spared : {{ V }}
{%- endmacro %}

{% macro _stirred(result, bits) -%}
  {% call let(Bits) %}
    {{ result }}_half = ({{ bits }}) * 0x85EBCA6B
    {{ result }} = ({{ result }}_half ^ {{ result }}_half >> 13) * 0xC2B2AE35
  {% endcall %}
{%- endmacro %}

{% macro _mixed(result, bits) -%}
  {% call let(Bits) %} {{ result }}_in = {{ bits }} {% endcall %}
  {{ _stirred(result ~ "_out", "%s_in ^ %s_in >> 16" % (result, result)) }}
  {% call let(Bits) %} {{ result }} = {{ result }}_out ^ {{ result }}_out >> 16 {% endcall %}
{%- endmacro %}

{#- Defines %new from `value`, the vector at a `row` and `column` of matrix %bh. -#}
{% macro drop(k, value, row, column) -%}
  {%- if engine_name == "cpu" %}
  // The hash is a fifth of a CPU's kernel, and a rate of 0 needs none.
  {{ k.load_index("rate_bits", "rate", 0, 0) }}
  {% call let() %} drops = rate_bits != 0 {% endcall %}
  %new = scf.if %drops -> {{ V }} {
    {{ _drop(k, value, row, column, "dropped") }}
    scf.yield %dropped : {{ V }}
  } else {
    scf.yield %{{ value }} : {{ V }}
  }
  {%- else %}{{ _drop(k, value, row, column, "new") }}{% endif %}
{%- endmacro %}

{% macro _drop(k, value, row, column, result) -%}
  {{ _scale(k) }}
  {%- for name, formula in (("lines", "bh * T + " ~ row), ("columns", column)) %}
  {{ k.load("stored%d" % loop.index0, "seed", loop.index0, 0, 0) }}
  %words{{ loop.index0 }} = arith.bitcast %stored{{ loop.index0 }} : {{ V }} to {{ Bits }}
  %seed{{ loop.index0 }} = vector.shuffle %words{{ loop.index0 }}, %words{{ loop.index0 }} {{ [0] * lanes }} : {{ Bits }}, {{ Bits }}
  {% call let() %} {{ name }}_index = {{ formula }} {% endcall %}
  %{{ name }}_i32 = arith.index_castui %{{ name }}_index : index to i32
  %{{ name }} = vector.broadcast %{{ name }}_i32 : i32 to {{ Bits }}
  {%- endfor %}
  %lane = arith.constant dense<{{ range(lanes) | list }}> : {{ Bits }}
  {{ _mixed("key", "lines + seed0") }}
  {{ _mixed("other", "columns + lane + seed1") }}
  {{ _stirred("random", "key ^ other") }}
  %steps = arith.constant dense<16777216.0> : {{ V }}
  %least_f32 = arith.mulf %rate, %steps : {{ V }}
  %least = arith.fptosi %least_f32 : {{ V }} to {{ Bits }}
  {% call let(Bits) %} is_kept = random >> 8 >= least {% endcall %}
  %scaled = arith.mulf %{{ value }}, %scale : {{ V }}
  %{{ result }} = arith.select %is_kept, %scaled, %zeros : {{ Flags }}, {{ V }}
{%- endmacro %}

{#- Defines %new and %dgate from %sum, the gradient of `gated`. -#}
{% macro back(k, row, column) -%}
  {{ _scale(k) }}
  {{ k.load("gate", "gate", "bh", row, column) }}
  {{ k.load("gated", "gated", "bh", row, column) }}
  %gated_bits = arith.bitcast %gated : {{ V }} to {{ Bits }}
  %gate_bits = arith.bitcast %gate : {{ V }} to {{ Bits }}
  {% call let(Bits) %}
    closed = gated_bits << 1 == 0
    divisor_bits = max(gate_bits, 0x00800000)
  {% endcall %}
  %scaled = arith.mulf %gate, %scale : {{ V }}
  %open = arith.mulf %sum, %scaled : {{ V }}
  %new = arith.select %closed, %zeros, %open : {{ Flags }}, {{ V }}
  %divisor = arith.bitcast %divisor_bits : {{ Bits }} to {{ V }}
  %y = arith.divf %gated, %divisor : {{ V }}
  %dgate = arith.mulf %sum, %y : {{ V }}
{%- endmacro %}
