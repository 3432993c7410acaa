// For the JavaScript plugins. Their engine has the web's globals, not Node's.
module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: { TextEncoder: "readonly" } } },
];
