{#- S <- factors[h,i] S + updates[b,h,i]: the S before each i, and the S after the last.

    With symbolic sizes IREE cannot lower the loop that lax.scan makes, and a loop cannot keep its buffers
    in the caller's scratch. So this is an associative scan over the maps S -> f S + u, the first of which
    is (0, start). IREE's scan takes one operand, so each (f, u) travels in an i64. -#}
{% from "macros.mlir" import signature, generate, dims, affine, parallel -%}
{% set maps = results.states.of("i64").with_dynamic(2) -%}
{% set folded = results.last.of("i64") -%}

{% macro pack(name, f, u) %}
    %{{ name }}_f32 = arith.bitcast {{ f }} : f32 to i32
    %{{ name }}_u32 = arith.bitcast {{ u }} : f32 to i32
    %{{ name }}_f64 = arith.extui %{{ name }}_f32 : i32 to i64
    %{{ name }}_u64 = arith.extui %{{ name }}_u32 : i32 to i64
    %{{ name }}_high = arith.shli %{{ name }}_f64, %half : i64
    %{{ name }} = arith.ori %{{ name }}_high, %{{ name }}_u64 : i64
{%- endmacro -%}

{% macro unpack(name) %}
    %{{ name }}_high = arith.shrui %{{ name }}, %half : i64
    %{{ name }}_f32 = arith.trunci %{{ name }}_high : i64 to i32
    %{{ name }}_u32 = arith.trunci %{{ name }} : i64 to i32
    %{{ name }}_f = arith.bitcast %{{ name }}_f32 : i32 to f32
    %{{ name }}_u = arith.bitcast %{{ name }}_u32 : i32 to f32
{%- endmacro -%}

{{ signature(name, tensors, sizes, results) }} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %half = arith.constant 32 : i64
  %nothing = arith.constant 0.0 : f32
  {%- if 0 in maps.dynamic %}
  %maps_d0 = arith.addi %states_d0, %zero : index
  {%- endif %}
  %maps_d2 = arith.addi %count, %one : index
  %end = arith.subi %count, %one : index

  {% call generate("maps", maps) %}
    %is_start = arith.cmpi eq, %i2, %zero : index
    %at_least_one = arith.maxui %i2, %one : index
    %i = arith.subi {{ "%count, %at_least_one" if reverse else "%at_least_one, %one" }} : index
    %factor = tensor.extract %factors[%i1, %i] : {{ tensors.factors }}
    %update = tensor.extract %updates[%i0, %i1, %i, %i3, %i4] : {{ tensors.updates }}
    %incoming = tensor.extract %start[%i0, %i1, %i3, %i4] : {{ tensors.start }}
    %f = arith.select %is_start, %nothing, %factor : f32
    %u = arith.select %is_start, %incoming, %update : f32
    {{- pack("map", "%f", "%u") }}
    linalg.yield %map : i64
  {%- endcall %}

  %prefixes_empty = tensor.empty({{ dims("maps", maps) }}) : {{ maps }}
  %whole_empty = tensor.empty({{ dims("last", folded) }}) : {{ folded }}
  %prefixes, %whole = iree_linalg_ext.scan dimension(2) inclusive(true)
      ins(%maps : {{ maps }}) outs(%prefixes_empty, %whole_empty : {{ maps }}, {{ folded }}) {
  ^bb0(%before: i64, %after: i64):
    {{- unpack("before") }}{{ unpack("after") }}
    %f = arith.mulf %after_f, %before_f : f32
    %kept = arith.mulf %after_f, %before_u : f32
    %u = arith.addf %kept, %after_u : f32
    {{- pack("both", "%f", "%u") }}
    iree_linalg_ext.yield %both : i64
  } -> {{ maps }}, {{ folded }}

  {% call generate("states", results.states) %}
    %i = arith.subi {{ "%end, %i2" if reverse else "%i2, %zero" }} : index
    // %whole is the last prefix. Were it unused, IREE would keep it on the stack, where it does not fit.
    %is_last = arith.cmpi eq, %i, %count : index
    %as_last = tensor.extract %whole[%i0, %i1, %i3, %i4] : {{ folded }}
    %as_other = tensor.extract %prefixes[%i0, %i1, %i, %i3, %i4] : {{ maps }}
    %prefix = arith.select %is_last, %as_last, %as_other : i64
    {{- unpack("prefix") }}
    linalg.yield %prefix_u : f32
  {%- endcall %}
  {% call generate("last", results.last) %}
    %prefix = tensor.extract %whole[%i0, %i1, %i2, %i3] : {{ folded }}
    {{- unpack("prefix") }}
    linalg.yield %prefix_u : f32
  {%- endcall %}
  return %states, %last : {{ results.states }}, {{ results.last }}
}
