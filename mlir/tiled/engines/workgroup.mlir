{#- What the two GPU engines share. Their shared memory is one array of 16-byte slots. -#}
{% from "tiled/syntax.mlir" import let, named, repeated, carried, declared -%}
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

{#- A matmul's loop over K. The engine has defined <name>.fetch, .stash and .step. The next step's `fetches`
    are under way while this one is multiplied, and buffers of `buffer_slots` in shared memory take turns. -#}
{% macro matmul(name, Shared, Sum, count, Words, fetches, buffer_slots) -%}
{% set Sums, Fetched = repeated(Sum, count), repeated(Words, fetches) -%}
func.func private @{{ name }}(%shared: {{ Shared }}, {{ declared("before", Sum, count) }}, {{ declared("origin", "index", 6) }},
    %depth: index, %at: index, %height: index, %width: index) -> ({{ Sums }}) {
  {% call let() %}
    zero = 0
    step = {{ tile.k }}
  {% endcall %}
  {{ named("first", fetches, ".") }} = func.call @{{ name }}.fetch({{ named("origin", 6, ".") }}, %zero) : ({{ repeated("index", 7) }}) -> ({{ Fetched }})
  {{ barrier() }}
  {{ named("after", count, ".") }}, %unused:{{ fetches }} = scf.for %done = %zero to %depth step %step
      iter_args({{ carried("sum", "before", count) }}, {{ carried("words", "first", fetches) }}) -> ({{ Sums }}, {{ Fetched }}) {
    {% call let() %}
      base = done // step % {{ tile.buffers }} * {{ buffer_slots }}
      ahead = done + step
    {% endcall %}
    func.call @{{ name }}.stash(%shared, %base, {{ named("words", fetches, ".") }}) : ({{ Shared }}, index, {{ Fetched }}) -> ()
    {{ barrier() }}
    {{ named("next", fetches, ".") }} = func.call @{{ name }}.fetch({{ named("origin", 6, ".") }}, %ahead) : ({{ repeated("index", 7) }}) -> ({{ Fetched }})
    {{ named("more", count, ".") }} = func.call @{{ name }}.step(%shared, %base, {{ named("sum", count, ".") }})
      : ({{ Shared }}, index, {{ Sums }}) -> ({{ Sums }})
    {{ barrier() if tile.buffers == 1 }}
    scf.yield {{ named("more", count, ".") }}, {{ named("next", fetches, ".") }} : {{ Sums }}, {{ Fetched }}
  }
  return {{ named("after", count, ".") }} : {{ Sums }}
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
