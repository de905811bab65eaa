{#- The scratch size of an entry point that needs none. IREE writes no function for it. -#}
util.func public @{{ name }}(%B: index, %T: index) -> index {
  %none = arith.constant 0 : index
  util.return %none : index
}
