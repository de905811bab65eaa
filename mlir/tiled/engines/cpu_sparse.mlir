{#- Matmuls in f32 on one CPU core, for an operand that is mostly zeros. A ReLU leaves such operands.

    A line is a row of the tile if the sparse operand is the left one, and otherwise a column. Its sums stay in
    registers for a step of K, while each of its factors that is not zero adds one line of the dense operand.
    Those terms come in the dense engine's order, so finite operands give the same sums. -#}
{% from "tiled/syntax.mlir" import let, arguments, named, repeated, carried, declared, transpose -%}
{% from "tiled/interface.mlir" import V with context -%}
{% import "tiled/engines/cpu.mlir" as cpu with context -%}
{% set tensor, threads, count, Sum, Shared = cpu.tensor, cpu.threads, cpu.count, cpu.Sum, cpu.Shared -%}
{% set workgroup, allocate = cpu.workgroup, cpu.allocate -%}
{% set is_left = tile.sparse == "left" -%}
{% set lines, length = (tile.m, tile.n) if is_left else (tile.n, tile.m) -%}
{#- The stack has the sums [lines, length], the dense operand [k, length] and the sparse one [lines, k]. -#}
{% set dense_start = lines * length -%}
{% set sparse_start = dense_start + tile.k * length -%}
{% set Line, Word = repeated(V, tile.across), "i%d" % tile.k -%}

{% macro functions() -%}
func.func private @clear(%shared: {{ Shared }}, %height: index) -> (i1) {
  %zeros = arith.constant dense<0.0> : {{ V }}
  {% call cpu.count_up("at", "cdiv(height, %d) * %d" % (lanes, lanes * length) if is_left else lines * length, lanes) %}
    {{ cpu.put("zeros", "at") }}
  {% endcall %}
  %placeholder = arith.constant false
  return %placeholder : i1
}
{%- endmacro %}

{#- Copies a block of a tensor from its `origin` to the stack, or with `transposes` their transpose. -#}
{% macro _copy(source, origin, shape, transposes, start, pitch) -%}
  {%- set (matrix, top, left), (rows, columns) = origin, shape %}
  {%- if transposes %}
  {% call cpu.count_up("row", rows, lanes) %}{% call cpu.count_up("column", columns, lanes) %}
    {%- for each in range(lanes) %}
    {{ cpu.read("x.%d" % each, source, matrix, "%s + row + %d" % (top, each), left ~ " + column") }}
    {%- endfor %}
    {{ transpose("transposed", "x", lanes, V) }}
    {%- for each in range(lanes) %}
    {{ cpu.put("transposed.%d" % each, "%d + column * %d + row" % (start + each * pitch, pitch)) }}
    {%- endfor %}
  {% endcall %}{% endcall %}
  {%- else %}
  {% call cpu.count_up("row", rows) %}
    {%- for column in range(0, columns, lanes) %}
    {{ cpu.read("x%d" % column, source, matrix, top ~ " + row", "%s + %d" % (left, column)) }}
    {{ cpu.put("x%d" % column, "%d + row * %d" % (start + column, pitch)) }}
    {%- endfor %}
  {% endcall %}
  {%- endif %}
{%- endmacro %}

{#- This %line's share of the cache lines of an operand's next step. -#}
{% macro _ask(source, origin, size, k_is_column) -%}
  {%- set matrix, top, left = origin %}
  {%- set rows, wide = (size, tile.k // 16) if k_is_column else (tile.k, (size + 15) // 16) %}
  {%- set share = (rows * wide + lines - 1) // lines %}
  {%- for each in range(share) %}
  scf.execute_region {
    {% call let() %} asked = line * {{ share }} + {{ each }} {% endcall %}
    {{ arguments("next", [matrix, "%s + %d + asked // %d" % (top, 0 if k_is_column else tile.k, wide),
        "%s + %d + asked %% %d * 16" % (left, tile.k if k_is_column else 0, wide)]) }}
    func.call @{{ source }}.prefetch({{ named("next", 3) }}) : (index, index, index) -> ()
    scf.yield
  }
  {%- endfor %}
{%- endmacro %}

{% macro matmul(name, left, right, left_transposed, right_transposed, then, lag) -%}
{#- Each is a tensor, where this step starts in it, and whether K runs along its rows. -#}
{% set operands = [
  (left, ("left_matrix", "left_k + done", "left_i") if left_transposed else ("left_matrix", "left_i", "left_k + done"), not left_transposed),
  (right, ("right_matrix", "right_i", "right_k + done") if right_transposed else ("right_matrix", "right_k + done", "right_i"), right_transposed),
] -%}
{% set (sparse, sparse_origin, sparse_by_k), (dense, dense_origin, dense_by_k) = operands if is_left else operands[::-1] -%}
{% set Factors, Flags = "vector<%dxf32>" % tile.k, "vector<%dxi1>" % tile.k -%}
func.func private @{{ name }}(%shared: {{ Shared }}, %placeholder: i1, %left_matrix: index, %left_i: index, %left_k: index,
    %right_matrix: index, %right_k: index, %right_i: index, %depth: index, %at: index, %height: index, %width: index) -> (i1) {
  {% call let() %} used = {{ "height" if is_left else "width" }} {% endcall %}
  %nothing = arith.constant dense<0.0> : {{ Factors }}
  {% call cpu.count_up("done", "depth", tile.k) %}
    {{ _copy(sparse, sparse_origin, ("used", tile.k) if sparse_by_k else (tile.k, "used"), not sparse_by_k, sparse_start, tile.k) }}
    {{ _copy(dense, dense_origin, (length, tile.k) if dense_by_k else (tile.k, length), dense_by_k, dense_start, length) }}
    {% call cpu.count_up("line", "used") %}
      {{ _ask(sparse, sparse_origin, lines, sparse_by_k) }}
      {{ _ask(dense, dense_origin, length, dense_by_k) }}
      {% call let() %} first = {{ sparse_start }} + line * {{ tile.k }} {% endcall %}
      %factors = vector.load %shared[%first] : {{ Shared }}, {{ Factors }}
      %not_zero = arith.cmpf une, %factors, %nothing : {{ Factors }}
      %packed = vector.bitcast %not_zero : {{ Flags }} to vector<1x{{ Word }}>
      %flags = vector.extract %packed[0] : {{ Word }} from vector<1x{{ Word }}>
      {%- for each in range(tile.across) %}
      {{ cpu.get("before.%d" % each, "line * %d + %d" % (length, each * lanes)) }}
      {%- endfor %}
      %no_bits, {{ named("after", tile.across, ".") }} = scf.while (%bits = %flags, {{ carried("sum", "before", tile.across) }})
          : ({{ Word }}, {{ Line }}) -> ({{ Word }}, {{ Line }}) {
        {% call let(Word) %} goes_on = bits != 0 {% endcall %}
        scf.condition(%goes_on) %bits, {{ named("sum", tile.across, ".") }} : {{ Word }}, {{ Line }}
      } do {
      ^next(%waiting: {{ Word }}, {{ declared("old", V, tile.across) }}):
        %lowest = math.cttz %waiting : {{ Word }}
        %k = arith.index_castui %lowest : {{ Word }} to index
        {% call let(Word) %} others = waiting & waiting - 1 {% endcall %}
        {% call let() %} slot = first + k {% endcall %}
        %element = memref.load %shared[%slot] : {{ Shared }}
        %factor = vector.broadcast %element : f32 to {{ V }}
        {%- for each in range(tile.across) %}
        {{ cpu.get("dense%d" % each, "k * %d + %d" % (length, dense_start + each * lanes)) }}
        %new.{{ each }} = vector.fma %factor, %dense{{ each }}, %old.{{ each }} : {{ V }}
        {%- endfor %}
        scf.yield %others, {{ named("new", tile.across, ".") }} : {{ Word }}, {{ Line }}
      }
      {%- for each in range(tile.across) %}
      vector.store %after.{{ each }}, %shared[%before_{{ each }}_slot] : {{ Shared }}, {{ V }}
      {%- endfor %}
    {% endcall %}
  {% endcall %}
  return %placeholder : i1
}
{%- endmacro %}

{#- With a sparse right operand the sums lie transposed, and a hook may only store them. -#}
{% macro each(name, changes) -%}
{% if is_left %}{{ cpu.each(name, changes) }}{% else -%}
func.func private @{{ name }}(%shared: {{ Shared }}, %placeholder: i1, %at: index, %height: index, %width: index) -> (i1, {{ V }}) {
  {% call cpu.count_up("top", "height", lanes) %}{% call cpu.count_up("c", "width", lanes) %}
    {%- for each in range(lanes) %}
    {{ cpu.get("column.%d" % each, "(c + %d) * %d + top" % (each, length)) }}
    {%- endfor %}
    {{ transpose("sum", "column", lanes, V) }}
    {%- for each in range(lanes) %}
    {% call let() %} r{{ each }} = top + {{ each }} {% endcall %}
    %new{{ each }}:2 = func.call @{{ name }}.hook(%at, %r{{ each }}, %c, %sum.{{ each }}) : (index, index, index, {{ V }}) -> ({{ V }}, {{ V }})
    func.call @{{ name }}.into(%at, %r{{ each }}, %c, %new{{ each }}#0) : (index, index, index, {{ V }}) -> ()
    {%- endfor %}
  {% endcall %}{% endcall %}
  %zeros = arith.constant dense<0.0> : {{ V }}
  return %placeholder, %zeros : i1, {{ V }}
}
{%- endif %}
{%- endmacro %}
