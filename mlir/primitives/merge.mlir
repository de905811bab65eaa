{#- Merges each pair of runs of `width` places in `order`, by their keys. An element of the result finds how
    many of those before it come from the left run, which wins a tie. -#}
{% from "primitives/macros.mlir" import each_element, bisect -%}
{% macro key(result, place) %}
    %{{ result }}_place = tensor.extract %order[%i0, {{ place }}] : {{ tensors.order }}
    %{{ result }}_at = arith.index_cast %{{ result }}_place : i32 to index
    %{{ result }} = tensor.extract %keys[%i0, %{{ result }}_at] : {{ tensors["keys"] }}
{%- endmacro -%}
{% call each_element(name, tensors, sizes, results) %}
  // Where n is free this is no constant, so one kernel serves every pass.
  %run = arith.minui %width, %keys_d1 : index
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %pair = arith.addi %run, %run : index
  %before = arith.remui %i1, %pair : index
  %left = arith.subi %i1, %before : index
  %remaining = arith.subi %keys_d1, %left : index
  %lefts = arith.minsi %run, %remaining : index
  %others = arith.subi %remaining, %lefts : index
  %rights = arith.minsi %run, %others : index
  %right = arith.addi %left, %lefts : index
  %surplus = arith.subi %before, %rights : index
  %fewest = arith.maxsi %surplus, %zero : index
  %most = arith.minsi %before, %lefts : index
  %reach = arith.addi %right, %before : index
  {% call bisect("taken", "%fewest", "%most") %}
    %candidate = arith.addi %left, %middle : index
    %beyond = arith.subi %reach, %middle : index
    %rival = arith.subi %beyond, %one : index
    {{- key("ours", "%candidate") }}
    {{- key("theirs", "%rival") }}
    %holds = arith.cmpi sle, %ours, %theirs : i32
  {%- endcall %}
  %last = arith.subi %keys_d1, %one : index
  %next_left = arith.addi %left, %taken : index
  %next_right = arith.subi %reach, %taken : index
  %end = arith.addi %right, %rights : index
  %has_left = arith.cmpi slt, %taken, %lefts : index
  %no_right = arith.cmpi sge, %next_right, %end : index
  %safe_left = arith.minsi %next_left, %last : index
  %safe_right = arith.minsi %next_right, %last : index
  {{- key("a", "%safe_left") }}
  {{- key("b", "%safe_right") }}
  %is_less = arith.cmpi sle, %a, %b : i32
  %wins = arith.ori %no_right, %is_less : i1
  %from_left = arith.andi %has_left, %wins : i1
  %place = arith.select %from_left, %a_place, %b_place : i32
  linalg.yield %place : i32
{%- endcall %}
