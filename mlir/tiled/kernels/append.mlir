{#- final = initial, with rope(x) in the T places from `filled`. `rotated` gets that too, laid out as x is.
    Where `final` is `initial` itself, no other place is touched. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/rope.mlir" as rope with context -%}
{% call k.executable() %}
{% for name in ("initial", "final") %}{{ k.tensor(name, K, N) }}{% endfor %}
{% for name in ("x", "rotated") %}{{ k.tensor(name, "B * T", N) }}{% endfor %}
{{ k.tensor("filled", 1, 1) }}
{{ rope.tensors_of(k) }}
{% call k.each_vector(N) %}
  {% call let() %}
    t = line % T
    bh = line // T
    b = bh // {{ H }}
    h = bh % {{ H }}
    copied = {{ K }} if in_place == 0 else 0
  {% endcall %}
  {{ k.load_index("given", "filled", "b", 0) }}
  {{ k.load("x", "x", "h", "b * T + t", "column") }}
  {% call let() %} filled = max(min(given, {{ K }}), 0) {% endcall %}
  {%- if "units" in tensors %}
  {{ rope.angles(k, "b", "t", "column") }}
  {{ rope.turn("q", "x") }}
  {{ k.store("rotated", "h", "b * T + t", "column", "q") }}
  {%- endif %}
  scf.for %place = %t to %copied step %T {
    {% call let() %} old = place if place < filled or place >= filled + T else {{ K }} {% endcall %}
    {{ k.load("kept", "initial", "bh", "old", "column") }}
    {{ k.store("final", "bh", "old", "column", "kept") }}
  }
  {{ k.store("final", "bh", "filled + t", "column", "q" if "units" in tensors else "x") }}
{% endcall %}
{% endcall %}
