{#- Products in f32 on any GPU, with no assumption about subgroups.

    A thread keeps `rows` x `across` vectors of the tile in registers. For each step of K, the threads fetch
    both factors in blocks of 4 x 4 and lay them out in shared memory with k as the row. The next step's
    fetch is under way while this one is multiplied. -#}
{% from "tiled/syntax.mlir" import let, named, repeated, carried, declared, transpose -%}
{% from "tiled/interface.mlir" import V, sizes with context -%}
{% import "tiled/engines/gpu_tensors.mlir" as access with context -%}
{% import "tiled/engines/workgroup.mlir" as group with context -%}
{% set tensor, each_item = access.tensor, group.each_item -%}
{% set down, along = tile.m // tile.rows, tile.n // (4 * tile.across) -%}
{% set threads, count, Sum = down * along, tile.rows * tile.across, V -%}
{% set Sums = repeated(V, count) -%}
{% set pitch = (tile.m + tile.n) // 4 + 1 -%}
{% set slots = [tile.k * pitch, threads] | max -%}
{% set Shared = group.Shared(slots) -%}

{% macro workgroup(threads) %} workgroup_size = [{{ threads }}, 1, 1]{% endmacro %}

{% macro allocate() %}%shared = memref.alloc() : {{ Shared }}{% endmacro %}

{% macro functions() -%}
func.func private @clear(%shared: {{ Shared }}, %height: index) -> ({{ Sums }}) {
  %zeros = arith.constant dense<0.0> : {{ V }}
  return {{ repeated("%zeros", count) }} : {{ Sums }}
}
{{ group.add_up(threads, slots) }}
{%- endmacro %}

{#- Defines %k and %i: where block `number` of a factor `side` wide starts. Neighbours are near in memory. -#}
{% macro _locate(number, side, k_is_column) -%}
  {% call let() %}
    k = ({{ number }}) {{ "%% %d" % (tile.k // 4) if k_is_column else "// %d" % (side // 4) }} * 4
    i = ({{ number }}) {{ "// %d" % (tile.k // 4) if k_is_column else "%% %d" % (side // 4) }} * 4
  {% endcall %}
{%- endmacro %}

{% macro product(name, left, right, left_turned, right_turned) -%}
{% set Words = access.Words(left) -%}
{% set left_blocks, blocks = tile.m * tile.k // 16, (tile.m + tile.n) * tile.k // 16 -%}
{% set rounds = (blocks + threads - 1) // threads -%}
{% set factors = [
  ("left", left, "block", tile.m, not left_turned, 0),
  ("right", right, "block - %d" % left_blocks, tile.n, right_turned, tile.m // 4)] -%}
{% set choose -%}
  {% call let() %}
    block = min(round * {{ threads }} + thread, {{ blocks - 1 }})
    is_left = block < {{ left_blocks }}
  {% endcall %}
{%- endset -%}

func.func private @{{ name }}.fetch(%round: index, %left_matrix: index, %left_i: index, %left_k: index,
    %right_matrix: index, %right_k: index, %right_i: index, %done: index) -> ({{ repeated(Words, 4) }}) {
  {{ sizes() }}
  {{ choose }}
  %fetched:4 = scf.if %is_left -> ({{ repeated(Words, 4) }}) {
  {%- for side, source, number, size, k_is_column, _ in factors %}
    {{ _locate(number, size, k_is_column) }}
    {%- set depth, offset = "%s_k + done + k" % side, "%s_i + i" % side %}
    {% call let() %} column = {{ depth if k_is_column else offset }} {% endcall %}
    {%- for row in range(4) %}
    {% call let() %} row_{{ row }} = {{ offset if k_is_column else depth }} + {{ row }} {% endcall %}
    %words_{{ row }} = func.call @{{ source }}.words4(%{{ side }}_matrix, %row_{{ row }}, %column) : (index, index, index) -> {{ Words }}
    {%- endfor %}
    scf.yield {{ named("words", 4) }} : {{ repeated(Words, 4) }}
  }{{ " else {" if loop.first }}
  {%- endfor %}
  return %fetched#0, %fetched#1, %fetched#2, %fetched#3 : {{ repeated(Words, 4) }}
}

func.func private @{{ name }}.stash(%shared: {{ Shared }}, %round: index, {{ declared("words", Words, 4) }}) {
  {{ sizes() }}
  {{ choose }}
  {%- for row in range(4) %}
  %x.{{ row }} = func.call @{{ left }}.decode(%words.{{ row }}) : ({{ Words }}) -> {{ V }}
  {%- endfor %}
  scf.if %is_left {
  {%- for _, _, number, size, k_is_column, first in factors %}
    {{ _locate(number, size, k_is_column) }}
    {{ transpose("turned", "x", 4, V) if k_is_column }}
    {%- for row in range(4) %}
    {% call let() %} slot_{{ row }} = (k + {{ row }}) * {{ pitch }} + {{ first }} + i // 4 {% endcall %}
    memref.store %{{ "turned" if k_is_column else "x" }}.{{ row }}, %shared[%slot_{{ row }}] : {{ Shared }}
    {%- endfor %}
  }{{ " else {" if loop.first }}
  {%- endfor %}
  return
}

func.func private @{{ name }}.rank_one(%shared: {{ Shared }}, %k: index, {{ declared("sum", V, count) }}) -> ({{ Sums }}) {
  {{ sizes() }}
  {%- for column in range(tile.across) %}
  {% call let() %} right_at{{ column }} = k * {{ pitch }} + {{ tile.m // 4 + column * along }} + thread % {{ along }} {% endcall %}
  %right{{ column }} = memref.load %shared[%right_at{{ column }}] : {{ Shared }}
  {%- endfor %}
  {%- for row in range(tile.rows) %}
  {%- if row % 4 == 0 %}
  {% call let() %} left_at{{ row }} = k * {{ pitch }} + {{ row // 4 * down }} + thread // {{ along }} {% endcall %}
  %four{{ row }} = memref.load %shared[%left_at{{ row }}] : {{ Shared }}
  {%- endif %}
  %left{{ row }} = vector.shuffle %four{{ row - row % 4 }}, %four{{ row - row % 4 }} {{ [row % 4] * 4 }} : {{ V }}, {{ V }}
  {%- for column in range(tile.across) %}{% set each = row * tile.across + column %}
  %new.{{ each }} = vector.fma %left{{ row }}, %right{{ column }}, %sum.{{ each }} : {{ V }}
  {%- endfor %}
  {%- endfor %}
  return {{ named("new", count, ".") }} : {{ Sums }}
}

func.func private @{{ name }}(%shared: {{ Shared }}, {{ declared("before", V, count) }}, {{ declared("origin", "index", 6) }},
    %depth: index, %height: index, %width: index) -> ({{ Sums }}) {
  // A round fetches one step and multiplies the step before it, so there is one more round than steps.
  {% call let() %}
    zero = 0
    step = {{ tile.k }}
    unroll = {{ tile.unroll }}
    end = depth + step if depth > 0 else 0
  {% endcall %}
  {{ named("after", count, ".") }} = scf.for %done = %zero to %end step %step
      iter_args({{ carried("sum", "before", count) }}) -> ({{ Sums }}) {
    {%- for round in range(rounds) %}
    %round{{ round }} = arith.constant {{ round }} : index
    {{ named("words%d" % round, 4) }} = func.call @{{ name }}.fetch(%round{{ round }}, {{ named("origin", 6, ".") }}, %done)
      : ({{ repeated("index", 8) }}) -> ({{ repeated(Words, 4) }})
    {%- endfor %}
    {% call let() %} stashed = min(done, step) {% endcall %}
    {{ named("more", count, ".") }} = scf.for %k = %zero to %stashed step %unroll
        iter_args({{ carried("part0", "sum", count) }}) -> ({{ Sums }}) {
      {%- for each in range(tile.unroll) %}
      {% call let() %} k{{ each }} = k + {{ each }} {% endcall %}
      {{ named("part%d" % (each + 1), count, ".") }} = func.call @{{ name }}.rank_one(%shared, %k{{ each }}, {{ named("part%d" % each, count, ".") }})
        : ({{ Shared }}, index, {{ Sums }}) -> ({{ Sums }})
      {%- endfor %}
      scf.yield {{ named("part%d" % tile.unroll, count, ".") }} : {{ Sums }}
    }
    {{ group.barrier() }}
    {%- for round in range(rounds) %}
    func.call @{{ name }}.stash(%shared, %round{{ round }}, {{ named("words%d" % round, 4) }})
      : ({{ Shared }}, index, {{ repeated(Words, 4) }}) -> ()
    {%- endfor %}
    {{ group.barrier() }}
    scf.yield {{ named("more", count, ".") }} : {{ Sums }}
  }
  return {{ named("after", count, ".") }} : {{ Sums }}
}
{%- endmacro %}

{#- Registers cannot be indexed. So each round takes the first few sums, and moves them to the back. -#}
{% macro each(name, changes) -%}
{% set few = [tile.hooks, count] | min -%}
func.func private @{{ name }}(%shared: {{ Shared }}, {{ declared("before", V, count) }}, %at: index, %height: index, %width: index)
    -> ({{ Sums }}, {{ V }}) {
  {{ sizes() }}
  {% call let() %}
    zero = 0
    few = {{ few }}
    all = {{ count }}
  {% endcall %}
  %zeros = arith.constant dense<0.0> : {{ V }}
  {{ named("after", count, ".") }}, %total = scf.for %done = %zero to %all step %few
      iter_args({{ carried("sum", "before", count) }}, %total0 = %zeros) -> ({{ Sums }}, {{ V }}) {
    {%- for each in range(few) %}
    {% call let() %}
      row{{ each }} = (done + {{ each }}) // {{ tile.across }}
      r{{ each }} = (row{{ each }} // 4 * {{ down }} + thread // {{ along }}) * 4 + row{{ each }} % 4
      c{{ each }} = ((done + {{ each }}) % {{ tile.across }} * {{ along }} + thread % {{ along }}) * 4
    {% endcall %}
    %new.{{ each }}, %term{{ each }} = func.call @{{ name }}.hook(%at, %r{{ each }}, %c{{ each }}, %sum.{{ each }})
      : (index, index, index, {{ V }}) -> ({{ V }}, {{ V }})
    %total{{ each + 1 }} = arith.addf %total{{ each }}, %term{{ each }} : {{ V }}
    {%- endfor %}
    scf.yield {% for each in range(few, count) %}%sum.{{ each }}, {% endfor %}{{ named("new", few, ".") }}, %total{{ few }} : {{ Sums }}, {{ V }}
  }
  return {{ named("after", count, ".") }}, %total : {{ Sums }}, {{ V }}
}
{%- endmacro %}
