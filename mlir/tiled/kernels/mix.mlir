{#- The second half of a layer, for one token and SPAN latents, from the `work` of `attend`:
        y = relu(LayerNorm(c) W - threshold)    a row of `parts` = (a * y) decoder
    It reads W only where a is not zero, and the decoder only where a * y is not. x goes to the last row. -#}
{% from "tiled/syntax.mlir" import let -%}
{% from "tiled/activation.mlir" import activate with context -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/rows.mlir" as r with context -%}
{% set V, width, spans = k.vector, r.wide * lanes, (N + SPAN - 1) // SPAN -%}
{% call k.executable() %}
{{ r.norm_tensors(k) }}
{{ k.tensor("work", spans, 2 * width + SPAN) }}
{% for name in ("weight", "decoder") %}{{ k.tensor(name, N, D) }}{% endfor %}
{% for name in ("scales", "decoder_scales") %}{{ k.tensor(name, 1, N) }}{% endfor %}
{{ k.tensor("threshold", 1, 1) }}
{{ k.tensor("parts", H * spans + 1, D) }}
{% call r.each_group() %}
  {% call let() %}
    span = tile % {{ spans }}
    bh = tile // {{ spans }}
    b = bh // {{ H }}
    h = bh % {{ H }}
    top = span * {{ SPAN }}
    part = tile % {{ H * spans }}
  {% endcall %}
  {{ k.load_one("threshold", "threshold", 0, 0, 0) }}
  {% call r.add_rows("work", "bh", 0, spans) %}{{ r.put("total", "%d + slot" % r.FIRST) }}{% endcall %}
  {% call r.each(r.deep, aside=true) %}
    {{ k.load("a", "work", "bh", "span", "%d + column" % (2 * width)) }}
    {{ r.put("a", "%d + slot" % r.LIVE) }}
  {% endcall %}
  {% call r.normalize(r.FIRST) %}{{ r.put("normal", "%d + own" % r.SECOND) }}{% endcall %}

  {{ r.multiply("weight", "h", "top", r.SECOND, r.LIVE, r.FACTORS) }}
  {% call r.each(r.deep) %}
    {{ r.get("product", "%d + slot" % r.FACTORS) }}
    {{ r.get("mask", "%d + slot" % r.LIVE) }}
    {{ k.load_or_ones("row_scale", "scales", "h", 0, "top + column") }}
    {{ k.load_or_ones("decoder_scale", "decoder_scales", "h", 0, "top + column") }}
    %sum = arith.mulf %product, %row_scale : {{ V }}
    {{ activate(k, 0, "top + column", given=("threshold", "mask")) }}
    %ay = arith.mulf %new, %decoder_scale : {{ V }}
    {{ r.put("ay", "%d + slot" % r.FACTORS) }}
  {% endcall %}

  {% call r.add_rows("decoder", "h", "top", "min(%d - top, %d)" % (N, SPAN), r.FACTORS) %}
    {% call let() %} is_first = part == 0 {% endcall %}
    scf.if %is_first {
      {{ k.load("x", "work", "bh", 0, "%d + column" % width) }}
      {{ k.store("parts", "b", H * spans, "column", "x") }}
    }
    {{ k.store("parts", "b", "part", "column", "total") }}
  {% endcall %}
{% endcall %}
{% endcall %}
