{#- out = x, with zeros from each row's length on -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% call k.executable() %}
{% for name in ("x", "out") %}{{ k.tensor(name, "T", D) }}{% endfor %}
{{ k.tensor("lengths", 1, 1) }}
{% call k.each_vector(D) %}
  {{ k.load_index("length", "lengths", "line // T // heads", 0) }}
  {{ k.load("x", "x", "line // T", "line % T if line % T < length else T", "column") }}
  {{ k.store("out", "line // T", "line % T", "column", "x") }}
{% endcall %}
{% endcall %}
