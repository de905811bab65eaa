{#- What the two GPU engines share. Their shared memory is one array of 16-byte slots. -#}
{% from "tiled/syntax.mlir" import let -%}
{% from "tiled/interface.mlir" import V, sizes with context -%}

{% macro Shared(slots) -%}
memref<{{ slots }}x{{ V }}, #gpu.address_space<workgroup>>
{%- endmacro %}

{% macro barrier() %}gpu.barrier memfence [#gpu.address_space<workgroup>]{% endmacro %}

{% macro each_item(count) -%}
  {% call let() %}
    item = tile * {{ items }} + thread
    exists = item < {{ count }}
  {% endcall %}
  scf.if %exists {
    {{ caller() }}
  }
{%- endmacro %}

{#- The sum of all lanes of all threads, in every lane of thread 0. The order is fixed, and so are the bits. -#}
{% macro add_up(threads, slots) -%}
func.func private @add_up(%shared: {{ Shared(slots) }}, %own: {{ V }}) -> {{ V }} {
  {{ sizes() }}
  {{ barrier() }}
  memref.store %own, %shared[%thread] : {{ Shared(slots) }}
  {{ barrier() }}
  {% call let() %}
    one = 1
    count = {{ threads }} if thread == 0 else 0
  {% endcall %}
  %lanes = scf.for %other = %one to %count step %one iter_args(%sum = %own) -> {{ V }} {
    %next = memref.load %shared[%other] : {{ Shared(slots) }}
    %more = arith.addf %sum, %next : {{ V }}
    scf.yield %more : {{ V }}
  }
  %across = vector.shuffle %lanes, %lanes [1, 0, 3, 2] : {{ V }}, {{ V }}
  %pairs = arith.addf %lanes, %across : {{ V }}
  %over = vector.shuffle %pairs, %pairs [2, 3, 0, 1] : {{ V }}, {{ V }}
  %total = arith.addf %pairs, %over : {{ V }}
  return %total : {{ V }}
}
{%- endmacro %}
