{#- The options of LayerNorm, as `Norm` in `_core/operands.py` has them. A launch with none has the usual one. -#}
{% from "tiled/interface.mlir" import V with context -%}

{% macro tensors_of(k) -%}
{% for name in ("eps", "centred") %}{{ k.tensor(name, 1, 1) }}{% endfor %}
{% for name in ("gamma", "beta") %}{{ k.tensor(name, 1, D) }}{% endfor %}
{%- endmacro %}

{% macro epsilon(k, result) -%}
  {% if "eps" in tensors %}{{ k.load_one(result, "eps", 0, 0, 0) }}
  {%- else %}%{{ result }} = arith.constant dense<1.0e-5> : {{ V }}{% endif %}
{%- endmacro %}

{#- What is subtracted of a `mean`: all of it, or for RMSNorm nothing. -#}
{% macro subtracted(k, result, mean) -%}
  {{ k.load_or_ones(result ~ "_share", "centred", 0, 0, 0, one=true) }}
  %{{ result }} = arith.mulf %{{ mean }}, %{{ result }}_share : {{ V }}
{%- endmacro %}

{#- value * gamma, and with `shifted` + beta, for the vector from `column`. -#}
{% macro learned(k, result, value, column, shifted=true) -%}
  {{ k.load_or_ones(result ~ "_gamma", "gamma", 0, 0, column) }}
  {%- if shifted and "beta" in tensors %}
  {{ k.load(result ~ "_beta", "beta", 0, 0, column) }}
  %{{ result }} = vector.fma %{{ value }}, %{{ result }}_gamma, %{{ result }}_beta : {{ V }}
  {%- else %}
  %{{ result }} = arith.mulf %{{ value }}, %{{ result }}_gamma : {{ V }}
  {%- endif %}
{%- endmacro %}
