{#- The first half of a layer, for one token and SPAN latents:
        x = LayerNorm(residual + LayerNorm(the sum of `parts`))    a = relu(x W - threshold) * mask    q = rope(a)
        c = scale * (q rho)    final = (decay / moved) * (scale * rho + outer(q, x))
    A row of `work` gets this span's share of c, then x, then its a. Where `final` is `rho` itself and the factor
    of rho is 1, rows with a q of zero are not touched.
    A device that binds few buffers takes it in two launches, so that no weight is copied beside a token's own
    arrays. The one without `rho` leaves q at the end of each row of `work`, and the other gets that as `query`. -#}
{% from "tiled/syntax.mlir" import let -%}
{% from "tiled/activation.mlir" import activate with context -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/rope.mlir" as rope with context -%}
{% import "tiled/rows.mlir" as r with context -%}
{% set V, width, spans = k.vector, r.wide * lanes, (N + SPAN - 1) // SPAN -%}
{% call k.executable() %}
{{ r.norm_tensors(k) }}
{{ k.tensor("parts", "count + has_residual", D) }}
{% for name in ("weight", "rho", "final") %}{{ k.tensor(name, N, D) }}{% endfor %}
{% for name in ("scales", "mask") %}{{ k.tensor(name, 1, N) }}{% endfor %}
{% for name in ("threshold", "decay", "scale", "moved") %}{{ k.tensor(name, 1, 1) }}{% endfor %}
{{ rope.tensors_of(k) }}
{{ k.tensor("work", spans, 2 * width + SPAN * (1 if "rho" in tensors else 2)) }}
{{ k.tensor("query", spans, 2 * width + 2 * SPAN) }}

{% macro update(row, column, slot, keeps_all=false) -%}
  {{ r.get("x", "%d + %s" % (r.FIRST, slot)) }}
  %kept = arith.mulf %{{ "ones" if keeps_all else "keep" }}, %value : {{ V }}
  %written = arith.mulf %write, %factor : {{ V }}
  %updated = vector.fma %written, %x, %kept : {{ V }}
  {{ k.store("final", "bh", row, column, "updated") }}
{%- endmacro %}

{% macro add_to(row, column, slot) %}{{ update(row, column, slot, true) }}{% endmacro %}

{% macro attend(after) -%}
  {% call r.add_rows("rho", "bh", "top", "min(%d - top, %d)" % (N, SPAN), r.FACTORS, "is_dense or in_place == 0", after) %}
    %context = arith.mulf %total, %scale : {{ V }}
    {{ k.store("work", "bh", "span", "column", "context") }}
  {% endcall %}
{%- endmacro %}

{% call r.each_group() %}
  {% call let() %}
    span = tile % {{ spans }}
    bh = tile // {{ spans }}
    b = bh // {{ H }}
    h = bh % {{ H }}
    top = span * {{ SPAN }}
  {% endcall %}
  {%- if "rho" in tensors %}
  %ones = arith.constant dense<1.0> : {{ V }}
  {{ k.load_one("g", "decay", "h", 0, 0) }}
  {%- for name in ("scale", "moved") %}
  {% if name in tensors %}{{ k.load_one(name, name, "bh", 0, 0) }}{% else %}%{{ name }} = arith.constant dense<1.0> : {{ V }}{% endif %}
  {%- endfor %}
  // Unless `moved` is 1 it is scale * decay, and their quotient must come out as exactly 1.
  %folds = arith.cmpf oeq, %moved, %ones : {{ V }}
  %carried = arith.mulf %g, %scale : {{ V }}
  %keep = arith.select %folds, %carried, %ones : vector<{{ lanes }}xi1>, {{ V }}
  %write = arith.divf %g, %moved : {{ V }}
  %changes = arith.cmpf une, %keep, %ones : {{ V }}
  %is_dense = vector.extract %changes[0] : i1 from vector<{{ lanes }}xi1>
  {%- endif %}

  {%- if "query" in tensors %}
  {% call r.each(r.wide) %}
    {{ k.load("x", "query", "bh", "span", "%d + column" % width) }}
    {{ r.put("x", "%d + slot" % r.FIRST) }}
    {{ k.store("work", "bh", "span", "%d + column" % width, "x") }}
  {% endcall %}
  {% call r.each(r.deep) %}
    {{ k.load("a", "query", "bh", "span", "%d + column" % (2 * width)) }}
    {{ k.store("work", "bh", "span", "%d + column" % (2 * width), "a") }}
    {{ k.load("q", "query", "bh", "span", "%d + column" % (2 * width + SPAN)) }}
    {{ r.put("q", "%d + slot" % r.FACTORS) }}
  {% endcall %}
  {%- else %}
  {{ k.load_one("threshold", "threshold", 0, 0, 0) }}
  {% call r.add_rows("parts", "b", 0, "count") %}{{ r.put("total", "%d + slot" % r.FIRST) }}{% endcall %}
  {% call r.each(r.deep, aside=true) %}
    {{ k.load("mask", "mask", 0, 0, "top + column") }}
    {{ r.put("mask", "%d + slot" % r.LIVE) }}
    {%- if "units" in tensors %}
    {{ rope.angles(k, "b", 0, "top + column") }}
    {{ r.put("cos", "%d + slot" % r.COS) }}
    {{ r.put("sin", "%d + slot" % r.SIN) }}
    {%- endif %}
  {% endcall %}
  {% call r.residual_norm("parts", "b", "count", "has_residual != 0") %}
    {{ r.put("x", "%d + own" % r.FIRST) }}
    {{ k.store("work", "bh", "span", "%d + own * %d" % (width, lanes), "x") }}
  {% endcall %}

  {{ r.multiply("weight", "h", "top", r.FIRST, r.LIVE, r.FACTORS) }}
  {% call r.each(r.deep) %}
    {{ r.get("product", "%d + slot" % r.FACTORS) }}
    {{ k.load_or_ones("row_scale", "scales", "h", 0, "top + column") }}
    %sum = arith.mulf %product, %row_scale : {{ V }}
    {{ r.get("mask", "%d + slot" % r.LIVE) }}
    {{ activate(k, 0, "top + column", given=("threshold", "mask")) }}
    {{ k.store("work", "bh", "span", "%d + column" % (2 * width), "new") }}
    {%- if "units" in tensors %}
    {{ r.get("cos", "%d + slot" % r.COS) }}
    {{ r.get("sin", "%d + slot" % r.SIN) }}
    {{ rope.turn("q", "new") }}
    {%- endif %}
    {{ r.put("q" if "units" in tensors else "new", "%d + slot" % r.FACTORS) }}
  {% endcall %}
  {%- endif %}

  {%- if "rho" in tensors and engine_name == "cpu" %}
  scf.if %is_dense {
    {{ attend(update) }}
  } else {
    {{ attend(add_to) }}
  }
  {%- elif "rho" in tensors %}
  {{ attend(update) }}
  {%- else %}
  {% call r.each(r.deep) %}
    {{ r.get("q", "%d + slot" % r.FACTORS) }}
    {{ k.store("work", "bh", "span", "%d + column" % (2 * width + SPAN), "q") }}
  {% endcall %}
  {%- endif %}
{% endcall %}
{% endcall %}
