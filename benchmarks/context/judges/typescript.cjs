// Prints the facts of the working folder, by the TypeScript compiler. Its argument is a node_modules folder.
const path = require("node:path");

const modules = process.argv[2];
const ts = require(path.join(modules, "typescript"));
const files = new Set(ts.sys.readDirectory(process.cwd(), [".ts"]));
const program = ts.createProgram([...files], {
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.ESNext,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  strict: true,
  typeRoots: [path.join(modules, "@types")],
});
const checker = program.getTypeChecker();

const pathOf = (node) => path.relative(process.cwd(), node.getSourceFile().fileName);
const lineAt = (node, position) => node.getSourceFile().getLineAndCharacterOfPosition(position).line + 1;
const isFunctionValue = (node) => Boolean(node) && (ts.isArrowFunction(node) || ts.isFunctionExpression(node));
const isLocal = (node) => Boolean(ts.findAncestor(node.parent, ts.isFunctionLike));

function isDefinition(node) {
  if (!files.has(node.getSourceFile().fileName)) return false;
  if (ts.isConstructorDeclaration(node)) return true;
  if (!node.name || !ts.isMemberName(node.name)) return false;
  if (ts.isVariableDeclaration(node)) return !isLocal(node) || isFunctionValue(node.initializer);
  if (ts.isPropertyDeclaration(node) || ts.isPropertyAssignment(node)) return isFunctionValue(node.initializer);
  const kinds = [ts.isFunctionDeclaration, ts.isMethodDeclaration, ts.isMethodSignature, ts.isAccessor, ts.isClassLike];
  return kinds.some((is) => is(node));
}

const nameOf = (node) => node.name ?? node.getChildren().find((each) => each.getText() === "constructor");
const keyOf = (node) => `${pathOf(node)}:${nameOf(node).getStart()}`;
const keysOf = (declarations) => [...new Set(declarations.filter(isDefinition).map(keyOf))];

function basesOf(owner, found = new Set()) {
  for (const each of (owner.heritageClauses ?? []).flatMap((clause) => [...clause.types])) {
    const type = checker.getTypeAtLocation(each);
    if (found.has(type)) continue;
    found.add(type);
    for (const declaration of type.getSymbol()?.declarations ?? []) basesOf(declaration, found);
  }
  return found;
}

function overridden(node) {
  const owner = node.parent;
  const types = ts.isObjectLiteralExpression(owner) ? [checker.getContextualType(owner)] : [...basesOf(owner)];
  const name = nameOf(node).getText();
  return keysOf(types.flatMap((type) => type?.getNonNullableType().getProperty(name)?.declarations ?? []));
}

function definition(node) {
  const owner = ts.isObjectLiteralExpression(node.parent) ? node.parent.parent : node.parent;
  return {
    key: keyOf(node),
    path: pathOf(node),
    name: nameOf(node).getText(),
    owner: owner.name?.getText() ?? "",
    line: lineAt(node, nameOf(node).getStart()),
    first: lineAt(node, node.getStart()),
    last: lineAt(node, node.getEnd()),
    is_function: !isLocal(node) && Boolean(node.body || isFunctionValue(node.initializer)),
    overrides: overridden(node),
  };
}

function callOf(name) {
  let callee = ts.isPropertyAccessExpression(name.parent) && name.parent.name === name ? name.parent : name;
  while (ts.isNonNullExpression(callee.parent) || ts.isParenthesizedExpression(callee.parent)) callee = callee.parent;
  const call = callee.parent;
  return ts.isCallLikeExpression(call) && (call.expression ?? call.tag) === callee ? call : undefined;
}

function use(name) {
  const call = callOf(name);
  const isShorthand = ts.isShorthandPropertyAssignment(name.parent);
  let symbol = isShorthand ? checker.getShorthandAssignmentValueSymbol(name.parent) : checker.getSymbolAtLocation(name);
  if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
  const declarations = [...(symbol?.declarations ?? [])];
  if (!call && declarations.includes(name.parent)) return undefined;
  // This is how a class leads to its constructor, and `const { next } = this` to the method.
  const signed = call && checker.getResolvedSignature(call)?.declaration;
  if (signed) declarations.push(signed);
  return {
    path: pathOf(name),
    line: lineAt(name, name.getStart()),
    name: name.getText(),
    is_call: Boolean(call),
    targets: declarations.length ? keysOf(declarations) : null,
  };
}

const facts = { paths: [], definitions: [], uses: [] };

function visit(node) {
  if (isDefinition(node)) facts.definitions.push(definition(node));
  if (ts.isMemberName(node) || (node.kind === ts.SyntaxKind.SuperKeyword && callOf(node))) {
    const found = use(node);
    if (found && (found.is_call || found.targets?.length !== 0)) facts.uses.push(found);
  }
  ts.forEachChild(node, visit);
}

for (const file of [...files].map((each) => program.getSourceFile(each))) {
  facts.paths.push(pathOf(file));
  ts.forEachChild(file, visit);
}
console.log(JSON.stringify(facts));
