{#- out[h] = the sum of row h of each array [H, count]. A workgroup takes one head. -#}
{% set place = "height = 1" -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% set arrays = tensors | reject("eq", "out") | list -%}
{% call k.executable() %}
{% for name in arrays %}{{ k.tensor(name, name ~ "_count", 1) }}{% endfor %}
{{ k.tensor("out", "programs", 1) }}
{% call k.each_tile() %}
  {% call let() %} threads = {{ k.threads }} {% endcall %}
  {%- for name in arrays %}
  %sum{{ loop.index }} = scf.for %each = %thread to %{{ name }}_count step %threads
      iter_args(%before = {{ "%zeros" if loop.first else "%sum" ~ loop.index0 }}) -> {{ V }} {
    {{ k.load("term", name, "tile", "each", 0) }}
    %after = arith.addf %before, %term : {{ V }}
    scf.yield %after : {{ V }}
  }
  {%- endfor %}
  {{ k.add_up("total", "sum%d" % arrays | length) }}
  {{ k.store("out", 0, "tile if thread == 0 else programs", 0, "total") }}
{% endcall %}
{% endcall %}
