{#- The weights that decay gives a chunk: a, b, M and g^C, as `ops/attention/chunk_weights.py` defines them.
    Every chunkwise kernel takes them from here, for its matrix %bh. With `slope` each is its derivative in g.

    They are read from the table that `decay_powers` fills: g^k in row 0 of a head, and k g^(k-1) in row 1. -#}
{% from "tiled/syntax.mlir" import let -%}

{% set is_packed = "starts" in tensors or "lengths" in tensors -%}

{% macro tensors_of(k) -%}
{{ k.tensor("powers", 2, C + 1) if "powers" in tensors }}
{{ k.tensor("starts", "T", 1) }}
{{ k.tensor("lengths", 1, 1) }}
{%- endmacro %}

{% macro _power(k, result, exponent, slope=false) -%}
  {{ k.load_one(result, "powers", "bh %% %d" % H, 1 if slope else 0, exponent) }}
{%- endmacro %}

{#- Defines %row_end, where the row's padding starts. -#}
{% macro row_end(k) -%}
  {{ k.load_index("given_end", "lengths", "bh // %d" % H, 0) if "lengths" in tensors }}
  {% call let() %} row_end = {{ "max(min(given_end, T), 0)" if "lengths" in tensors else "T" }} {% endcall %}
{%- endmacro %}

{#- Defines %document, the latest reset up to token `t`, or -1. -#}
{% macro document(k, t) -%}
  {% if "starts" in tensors %}{{ k.load_index("document", "starts", "bh // %d" % H, "max(%s, 0)" % t) }}
  {%- else %}%document = arith.constant -1 : index{% endif %}
{%- endmacro %}

{#- A power in a packed row. The caller's block defines %span, its exponent, and whether it is %alive, or 0.
    The table has no column past C, so a read there gives that 0. -#}
{% macro _packed(k, result, slope) -%}
  %{{ result }} = scf.execute_region -> {{ k.vector }} {
    {{ row_end(k) }}
    {{ caller() }}
    {{ _power(k, "weight", "(span if alive else %d)" % (C + 1), slope) }}
    scf.yield %weight : {{ k.vector }}
  }
{%- endmacro %}

{#- a[t] or b[t]. Past T the power is 0, since a large g could overflow there. -#}
{% macro of_token(k, result, which, t, slope=false) -%}
  {%- set offset = "(%s) %% %d" % (t, C) %}
  {%- if is_packed %}
  {% call _packed(k, result, slope) %}
    {% call let() %}
      token = {{ t }}
      chunk_start = token - {{ offset }}
      chunk_end = min(chunk_start + {{ C }}, row_end)
    {% endcall %}
    {{ document(k, "token" if which == "a" else "chunk_end - 1") }}
    {% call let() %}
      span = {{ "token - chunk_start" if which == "a" else "chunk_end - token" }}
      alive = token < row_end and document {{ "< chunk_start" if which == "a" else "<= token" }}
    {% endcall %}
  {% endcall %}
  {%- else %}
  {%- set exponent = offset if which == "a" else "min(%d - %s, T - (%s))" % (C, offset, t) %}
  {{ _power(k, result, "(%s if %s < T else 0)" % (exponent, t), slope) }}
  {%- endif %}
{%- endmacro %}

{#- g^C, for chunk number `chunk`, of `length` tokens. -#}
{% macro of_state(k, result, chunk, length, slope=false) -%}
  {%- if is_packed %}
  {% call _packed(k, result, slope) %}
    {% call let() %}
      chunk_start = {{ chunk }} * {{ C }}
      span = max(min(row_end - chunk_start, {{ C }}), 0)
    {% endcall %}
    {{ document(k, "chunk_start + span - 1") }}
    {% call let() %} alive = span == 0 or document < chunk_start {% endcall %}
  {% endcall %}
  {%- else %}{{ _power(k, result, length, slope) }}{% endif %}
{%- endmacro %}

{#- For a vector %sum of token `t`'s scores, whose first has t - s = `lag`: %new = M * sum, and %e, with one g fewer.
    It also defines each lane's %lags, and whether it is %causal. -#}
{% macro of_scores(k, t, lag) -%}
  {%- set V, Lags = k.vector, "vector<%dxi32>" % lanes %}
  {% call let() %}
    lag = {{ lag }}
    h = bh % {{ H }}
  {% endcall %}
  %first = arith.index_cast %lag : index to i32
  %firsts = vector.broadcast %first : i32 to {{ Lags }}
  %lane = arith.constant dense<{{ range(lanes) | list }}> : {{ Lags }}
  {%- if is_packed %}
  {{ row_end(k) }}
  {{ document(k, t) }}
  {% call let() %} reach = {{ t }} - document if {{ t }} < row_end else 0 {% endcall %}
  %reach_i32 = arith.index_cast %reach : index to i32
  %reaches = vector.broadcast %reach_i32 : i32 to {{ Lags }}
  {%- endif %}
  {% call let(Lags) %}
    lags = firsts - lane
    causal = lags > 0 {{ "and lags <= reaches" if is_packed }}
  {% endcall %}
  {{ k.gather("decays", "powers", "h", 0, "max(lag - 1 - offset, 0)") }}
  {{ _power(k, "g", 1) }}
  %decayed = arith.mulf %decays, %sum : {{ V }}
  %e = arith.select %causal, %decayed, %zeros : vector<{{ lanes }}xi1>, {{ V }}
  %new = arith.mulf %g, %e : {{ V }}
{%- endmacro %}
