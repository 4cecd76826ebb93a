import js from "@eslint/js";

// The type check finds undefined names, and knows the browser's and Node's globals.
export default [js.configs.recommended, { rules: { eqeqeq: "error", "no-undef": "off", "prefer-const": "error" } }];
