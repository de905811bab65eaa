{#- A CPU's access to a tensor. A vector that crosses the end of a row is masked. -#}
{% from "tiled/syntax.mlir" import let -%}
{% from "tiled/interface.mlir" import V, Buffer, buffer, sizes with context -%}
{% set Bits, Mask = "vector<%dxi32>" % lanes, "vector<%dxi1>" % lanes -%}

{% macro tensor(name, rows, columns) -%}
{% set element = tensors[name].element -%}
{% set stored = "i16" if element in ("f16", "bf16") else element -%}
{% set Stored, Memory = "vector<%dx%s>" % (lanes, stored), Buffer(stored) -%}
{% set ragged = columns % lanes != 0 -%}
{% set locate -%}
  {{ sizes() }}
  {{ buffer(name, stored) }}
  {% call let() %}
    inside = row < {{ rows }} and column < {{ columns }}
    index = (matrix * ({{ rows }}) + row) * {{ columns }} + column
    left = {{ columns }} - column
  {% endcall %}
  %mask = vector.create_mask %left : {{ Mask }}
  %zeros = arith.constant dense<{{ "0.0" if stored == "f32" else 0 }}> : {{ Stored }}
{%- endset -%}

func.func private @{{ name }}.decode(%stored: {{ Stored }}) -> {{ V }} {
  {%- if stored == "f32" %}
  return %stored : {{ V }}
  {%- elif stored != "i16" %}
  %x = arith.{{ "sitofp" if stored == "i8" else "bitcast" }} %stored : {{ Stored }} to {{ V }}
  return %x : {{ V }}
  {%- else %}
  %halves = arith.extui %stored : {{ Stored }} to {{ Bits }}
  %x = func.call @widen_{{ element }}(%halves) : ({{ Bits }}) -> {{ V }}
  return %x : {{ V }}
  {%- endif %}
}

func.func private @{{ name }}(%matrix: index, %row: index, %column: index) -> {{ V }} {
  {{ locate }}
  %stored = scf.if %inside -> {{ Stored }} {
    %loaded = {% if ragged %}vector.maskedload %buffer[%index], %mask, %zeros : {{ Memory }}, {{ Mask }}, {{ Stored }} into {{ Stored }}
      {%- else %}vector.load %buffer[%index] : {{ Memory }}, {{ Stored }}{% endif %}
    scf.yield %loaded : {{ Stored }}
  } else {
    scf.yield %zeros : {{ Stored }}
  }
  %x = func.call @{{ name }}.decode(%stored) : ({{ Stored }}) -> {{ V }}
  return %x : {{ V }}
}

func.func private @{{ name }}.one(%matrix: index, %row: index, %column: index) -> f32 {
  {{ locate }}
  %zero = arith.constant {{ "0.0" if stored == "f32" else 0 }} : {{ stored }}
  %element = scf.if %inside -> {{ stored }} {
    %loaded = memref.load %buffer[%index] : {{ Memory }}
    scf.yield %loaded : {{ stored }}
  } else {
    scf.yield %zero : {{ stored }}
  }
  %stored = vector.broadcast %element : {{ stored }} to {{ Stored }}
  %wide = func.call @{{ name }}.decode(%stored) : ({{ Stored }}) -> {{ V }}
  %x = vector.extract %wide[0] : f32 from {{ V }}
  return %x : f32
}

// An address outside the tensor does no harm here. The second asks for the nearest cache.
{%- for function, locality in (("prefetch", 2), ("prefetch_near", 3)) %}
func.func private @{{ name }}.{{ function }}(%matrix: index, %row: index, %column: index) {
  {{ locate }}
  memref.prefetch %buffer[%index], read, locality<{{ locality }}>, data : {{ Memory }}
  return
}
{%- endfor %}

{% if bindings[tensors[name].binding] -%}
func.func private @{{ name }}.store(%matrix: index, %row: index, %column: index, %x: {{ V }}) {
  {{ locate }}
  {%- if stored == "i32" %}
  %stored = arith.bitcast %x : {{ V }} to {{ Stored }}
  {%- elif stored != "f32" %}
  %halves = func.call @narrow_{{ element }}(%x) : ({{ V }}) -> {{ Bits }}
  %stored = arith.trunci %halves : {{ Bits }} to {{ Stored }}
  {%- endif %}
  {%- set value = "%x" if stored == "f32" else "%stored" %}
  scf.if %inside {
    // On AMD's cores a masked store takes tens of cycles, so only a row's last vector has one.
    {% call let() %} is_whole = {{ "left >= %d" % lanes if ragged else "0 == 0" }} {% endcall %}
    scf.if %is_whole {
      vector.store {{ value }}, %buffer[%index] : {{ Memory }}, {{ Stored }}
    } else {
      vector.maskedstore %buffer[%index], %mask, {{ value }} : {{ Memory }}, {{ Mask }}, {{ Stored }}
    }
  }
  return
}
{%- endif %}
{%- endmacro %}
