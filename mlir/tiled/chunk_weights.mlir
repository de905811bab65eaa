{#- The weights that decay gives a chunk: a, b, M and g^C, as `ops/attention/chunk_weights.py` defines them.
    Every chunkwise kernel takes them from here, for its matrix %bh. With `slope` each is its derivative in g.

    They are read from the table that `decay_powers` fills: g^k in row 0 of a head, and k g^(k-1) in row 1. -#}
{% from "tiled/syntax.mlir" import let -%}

{% macro tensors_of(k) %}{{ k.tensor("powers", 2, C + 1) }}{% endmacro %}

{% macro _power(k, result, exponent, slope=false) -%}
  {{ k.load_one(result, "powers", "bh %% %d" % H, 1 if slope else 0, exponent) }}
{%- endmacro %}

{#- a[t] or b[t]. Past T the power is 0, since a large g could overflow there. -#}
{% macro of_token(k, result, which, t, slope=false) -%}
  {%- set offset = "(%s) %% %d" % (t, C) %}
  {%- set exponent = offset if which == "a" else "min(%d - %s, T - (%s))" % (C, offset, t) %}
  {{ _power(k, result, "(%s if %s < T else 0)" % (exponent, t), slope) }}
{%- endmacro %}

{#- g^C, for a chunk of `length` tokens. -#}
{% macro of_state(k, result, length, slope=false) %}{{ _power(k, result, length, slope) }}{% endmacro %}

{#- For a vector %sum of scores whose first has t - s = `lag`: %new = M * sum, and %e, with one g fewer.
    It also defines each lane's %lags, and whether it is %causal. -#}
{% macro of_scores(k, lag) -%}
  {%- set V, Lags = k.vector, "vector<%dxi32>" % lanes %}
  {% call let() %}
    lag = {{ lag }}
    h = bh % {{ H }}
  {% endcall %}
  %first = arith.index_cast %lag : index to i32
  %firsts = vector.broadcast %first : i32 to {{ Lags }}
  %lane = arith.constant dense<{{ range(lanes) | list }}> : {{ Lags }}
  {% call let(Lags) %}
    lags = firsts - lane
    causal = lags > 0
  {% endcall %}
  {{ k.gather("decays", "powers", "h", 0, "max(lag - 1 - offset, 0)") }}
  {{ _power(k, "g", 1) }}
  %decayed = arith.mulf %decays, %sum : {{ V }}
  %e = arith.select %causal, %decayed, %zeros : vector<{{ lanes }}xi1>, {{ V }}
  %new = arith.mulf %g, %e : {{ V }}
{%- endmacro %}
