{#- Converts between f32 and the 16-bit types, whose bits travel in the low half of an i32.
    Without `native_f16` it takes only integer and f32 arithmetic, which every device has. -#}
{% from "tiled/syntax.mlir" import let -%}
{% set V, Bits = "vector<%dxf32>" % lanes, "vector<%dxi32>" % lanes -%}

func.func private @widen_bf16(%half: {{ Bits }}) -> {{ V }} {
  {% call let(Bits) %} bits = half << 16 {% endcall %}
  %x = arith.bitcast %bits : {{ Bits }} to {{ V }}
  return %x : {{ V }}
}

func.func private @narrow_bf16(%x: {{ V }}) -> {{ Bits }} {
  %bits = arith.bitcast %x : {{ V }} to {{ Bits }}
  {%- if TIES_AWAY | default(false) %}
  // A tie goes away from zero, and not to even. The NaNs that a CPU makes have no low bits, so they stay NaNs.
  {% call let(Bits) %} half = (bits + 0x8000) >> 16 {% endcall %}
  {%- else %}
  {% call let(Bits) %}
    is_nan = (bits & 0x7FFFFFFF) > 0x7F800000
    half = 0x7FC0 if is_nan else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
  {% endcall %}
  {%- endif %}
  return %half : {{ Bits }}
}

// No function on bits makes an f32 subnormal, as a GPU may flush those.
func.func private @widen_f16_bits(%half: {{ Bits }}) -> {{ V }} {
  {% call let(Bits) %} size = half & 0x7FFF {% endcall %}
  %units = arith.sitofp %size : {{ Bits }} to {{ V }}
  %unit = arith.constant dense<5.9604644775390625e-8> : {{ V }}
  %small = arith.mulf %units, %unit : {{ V }}
  %subnormal = arith.bitcast %small : {{ V }} to {{ Bits }}
  {% call let(Bits) %}
    normal = (size << 13) + ((224 if size >= 0x7C00 else 112) << 23)
    bits = (half & 0x8000) << 16 | (subnormal if size < 0x400 else normal)
  {% endcall %}
  %x = arith.bitcast %bits : {{ Bits }} to {{ V }}
  return %x : {{ V }}
}

{% if native_f16 -%}
func.func private @widen_f16(%half: {{ Bits }}) -> {{ V }} {
  %short = arith.trunci %half : {{ Bits }} to vector<{{ lanes }}xi16>
  %narrow = arith.bitcast %short : vector<{{ lanes }}xi16> to vector<{{ lanes }}xf16>
  %x = arith.extf %narrow : vector<{{ lanes }}xf16> to {{ V }}
  return %x : {{ V }}
}

func.func private @narrow_f16(%x: {{ V }}) -> {{ Bits }} {
  %narrow = arith.truncf %x : {{ V }} to vector<{{ lanes }}xf16>
  %short = arith.bitcast %narrow : vector<{{ lanes }}xf16> to vector<{{ lanes }}xi16>
  %half = arith.extui %short : vector<{{ lanes }}xi16> to {{ Bits }}
  return %half : {{ Bits }}
}
{%- else -%}
func.func private @widen_f16(%half: {{ Bits }}) -> {{ V }} {
  %x = func.call @widen_f16_bits(%half) : ({{ Bits }}) -> {{ V }}
  return %x : {{ V }}
}

func.func private @narrow_f16(%x: {{ V }}) -> {{ Bits }} {
  %bits = arith.bitcast %x : {{ V }} to {{ Bits }}
  {% call let(Bits) %} size = bits & 0x7FFFFFFF {% endcall %}
  // Beside 0.5 an f32 has the spacing of f16's subnormals, so the sum rounds to one.
  %magnitude = arith.bitcast %size : {{ Bits }} to {{ V }}
  %anchor = arith.constant dense<0.5> : {{ V }}
  %anchored = arith.addf %magnitude, %anchor : {{ V }}
  %subnormal = arith.bitcast %anchored : {{ V }} to {{ Bits }}
  {% call let(Bits) %}
    normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13
    finite = subnormal - 0x3F000000 if size < 0x38800000 else min(normal, 0x7C00)
    half = bits >> 16 & 0x8000 | (0x7E00 if size > 0x7F800000 else finite)
  {% endcall %}
  return %half : {{ Bits }}
}
{%- endif %}
