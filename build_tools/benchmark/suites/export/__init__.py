"""The example model as a C program and as WebAssembly, beside `dragon-iree generate`."""
