import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".*/", "out/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
];
