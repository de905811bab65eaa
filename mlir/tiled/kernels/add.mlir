{#- out = the sum of up to three tensors, each in a type of its own; or 0 where a `gate` is -#}
{% import "tiled/kernel.mlir" as k with context -%}
{% set terms = ("term0", "term1", "term2") | select("in", tensors) | list -%}
{% call k.executable() %}
{% for name in terms + ["gate", "out"] %}{{ k.tensor(name, 1, D) }}{% endfor %}
{% call k.each_vector(D) %}
  {{ k.load("sum0", "term0", "line", 0, "column") if terms }}
  {%- for name in terms[1:] %}
  {{ k.load(name, name, "line", 0, "column") }}
  %sum{{ loop.index }} = arith.addf %sum{{ loop.index0 }}, %{{ name }} : {{ k.vector }}
  {%- endfor %}
  {%- set sum = "sum%d" % (terms | length - 1) if terms else "zeros" %}
  {%- if "gate" in tensors %}
  {{ k.load("gate", "gate", "line", 0, "column") }}
  %closed = arith.cmpf oeq, %gate, %zeros : {{ k.vector }}
  %gated = arith.select %closed, %zeros, %{{ sum }} : vector<{{ lanes }}xi1>, {{ k.vector }}
  {%- endif %}
  {{ k.store("out", "line", 0, "column", "gated" if "gate" in tensors else sum) }}
{% endcall %}
{% endcall %}
