// The page's scripts are joined into one, so they share their names. TypeScript checks that each is defined.
const rules = [
  "array-callback-return", "curly", "eqeqeq", "no-cond-assign", "no-constant-condition", "no-dupe-class-members",
  "no-dupe-keys", "no-empty", "no-eval", "no-fallthrough", "no-implied-eval", "no-new-func", "no-redeclare",
  "no-self-assign", "no-self-compare", "no-shadow", "no-unreachable", "no-unused-expressions", "no-unused-vars",
  "no-useless-assignment", "no-useless-escape", "no-var", "prefer-const", "use-isnan", "valid-typeof",
];

export default [
  {
    files: ["resources/page/*.js"],
    languageOptions: { sourceType: "script" },
    rules: Object.fromEntries(rules.map((rule) => [rule, "error"])),
  },
];
