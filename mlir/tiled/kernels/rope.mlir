{#- out = rope(a), or with `y` its way back: (grad + a rotated back) * mask, where y is not 0.
    A thread takes up to HEADS heads at once, as they share its angles. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/rope.mlir" as rope with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{% for name in ("a", "grad", "y", "out", "remainder") %}{{ k.tensor(name, "%d * T" % H, N) }}{% endfor %}
{{ k.tensor("mask", 1, N) }}
{{ rope.tensors_of(k) }}
{% call k.each_vector(N) %}
  {% call let() %}
    t = line % T
    first = line // T % cdiv({{ H }}, {{ HEADS }}) * {{ HEADS }}
    b = line // T // cdiv({{ H }}, {{ HEADS }})
  {% endcall %}
  {%- for head in range(HEADS) %}
  {%- for name in ("a", "grad", "y") if name in tensors %}
  {{ k.load(name ~ head, name, "b", "(first + %d) * T + t" % head, "column") }}
  {%- endfor %}
  {%- endfor %}
  {{ k.load("mask", "mask", 0, 0, "column") if "y" in tensors }}
  {{ rope.angles(k, "b", "t", "column") }}
  %minus_sin = arith.negf %sin : {{ V }}
  {%- for head in range(HEADS) %}
  scf.execute_region {
    {{ rope.turn("rotated", "a%d" % head, "minus_sin" if "y" in tensors else "sin") }}
    {%- if "y" in tensors %}
    %both = arith.addf %rotated, %grad{{ head }} : {{ V }}
    %passed = arith.mulf %both, %mask : {{ V }}
    %bits = arith.bitcast %y{{ head }} : {{ V }} to vector<{{ lanes }}xi32>
    {% call let("vector<%dxi32>" % lanes) %} closed = bits << 1 == 0 {% endcall %}
    %dz = arith.select %closed, %zeros, %passed : vector<{{ lanes }}xi1>, {{ V }}
    {{ k.store_remainder("b", "(first + %d) * T + t" % head, "column", "dz") }}
    {%- endif %}
    {{ k.store("out", "b", "(first + %d) * T + t" % head, "column", "dz" if "y" in tensors else "rotated") }}
    scf.yield
  }
  {%- endfor %}
{% endcall %}
{% endcall %}
