import { ParseError, type ASTNode } from '@marcbachmann/cel-js';
import { textOf } from '../../formats/decode/json-scan.js';
import { SluiceError, Stalled } from '../../model/errors.js';
import { Fault, locate } from '../../model/expression-fault.js';
import type { Expression } from '../../model/fields.js';
import type { SourceTable } from '../../model/source.js';
import { call } from './calls.js';
import { comprehension, concatenation, listOf, lookup, MACROS, mapOf, membership } from './collections.js';
import { columnTerm, columnTypeOf } from './columns.js';
import { coalesce, conditional, connective, extreme, nullTest } from './logic.js';
import { rawIn, syntaxOf } from './syntax.js';
import { BOOL, constantOf, located, type Term, truthOf } from './terms.js';
import { jsonOf, parseAs } from './values.js';

interface Scope {
  text: string;
  table: SourceTable;
  variables: Map<string, Term>;
  /** Collects the names of the columns that are read. */
  read: Set<string>;
}

type NodeOf<Op> = Extract<ASTNode, { op: Op }>;

function literal({ args: value, start, end }: NodeOf<'value'>, { text }: Scope): Term {
  const written = text.slice(start, end);
  // The parser has rounded a number with a point to a double. Its text is exact.
  if (typeof value === 'number' || written.startsWith('.')) return constantOf(parseAs('decimal', written));
  if (typeof value === 'string') return constantOf(rawIn(written) ?? value);
  if (value instanceof Uint8Array) throw new Fault('there are no bytes; a binary column is its Base64 text');
  return constantOf(typeof value === 'object' && value !== null ? value.value : value);
}

function variable(name: string, { variables }: Scope): Term {
  const term = variables.get(name);
  if (term) return term;
  throw new Fault(
    name === 'row' ? 'row needs a column: row.name or row["name"]' : `${name} is unknown; a column is row.${name}`,
  );
}

const isGlobal = (node: ASTNode, name: string, { variables }: Scope): boolean =>
  node.op === 'id' && node.args === name && !variables.has(name);

function select(target: ASTNode, index: Term, scope: Scope): Term {
  if (!isGlobal(target, 'row', scope)) return lookup(compile(target, scope), index);
  const name = index.constant?.value;
  if (typeof name !== 'string') throw new Fault('a column is named by a constant string');
  scope.read.add(name);
  return columnTerm(scope.table, name);
}

function invoke(name: string, nodes: ASTNode[], scope: Scope): Term {
  const [collection, bound, ...bodies] = nodes;
  if (MACROS.includes(name) && bound?.op === 'id' && (bodies.length === 1 || (bodies.length === 2 && name === 'map'))) {
    const within = (term: Term): Scope => ({
      ...scope,
      variables: new Map(scope.variables).set(bound.args, term),
    });
    const over = (macro: string, items: Term, body: ASTNode): Term =>
      comprehension(macro, items, (term) => compile(body, within(term)));
    const items = compile(collection!, scope);
    // `map(x, condition, value)` filters first.
    return over(name, bodies.length === 2 ? over('filter', items, bodies[0]!) : items, bodies.at(-1)!);
  }
  const args = nodes.map((node) => compile(node, scope));
  if (name === 'has' && args.length === 1) return nullTest(args[0]!, false);
  if (name === 'string' && args.length === 1) return anyAsString(args[0]!);
  if (name === 'coalesce') return coalesce(args);
  if (name === 'least' || name === 'greatest') return extreme(name === 'least' ? '<' : '>', args);
  return call(name, args);
}

/** A column may hold what is no value of its type, such as a zero date. It then gives its text. */
function anyAsString(term: Term): Term {
  const converted = call('string', [term]);
  const { json } = term;
  if (!json) return converted;
  const run: Term['run'] = (read) => {
    try {
      return converted.run(read);
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      return textOf(json(read)!);
    }
  };
  return { ...converted, run };
}

function operate(operator: string, nodes: ASTNode[], scope: Scope): Term {
  const terms = nodes.map((node) => compile(node, scope));
  const nullAt = nodes.findIndex(({ op, args }) => op === 'value' && args === null);
  if ((operator === '==' || operator === '!=') && nullAt >= 0) return nullTest(terms[1 - nullAt]!, operator === '==');
  if (operator === '&&' || operator === '||') return connective(operator === '||', terms);
  if (operator === '+' && terms.every(({ type }) => type.kind === 'list')) return concatenation(terms);
  if (operator === '?:') return conditional(terms);
  return operator === 'in' ? membership(terms[0]!, terms[1]!) : call(operator, terms);
}

function termOf(node: ASTNode, scope: Scope): Term {
  const each = (nodes: ASTNode[]): Term[] => nodes.map((part) => compile(part, scope));
  switch (node.op) {
    case 'value':
      return literal(node, scope);
    case 'id':
      return variable(node.args, scope);
    case '.':
    case '.?':
      return select(node.args[0], constantOf(scope.text.slice(node.pos, node.end).replaceAll('`', '')), scope);
    case '[]':
    case '[?]':
      return select(node.args[0], compile(node.args[1], scope), scope);
    case 'call':
      return invoke(node.args[0], node.args[1], scope);
    case 'rcall': {
      const [name, receiver, args] = node.args;
      if (name === 'replace' && isGlobal(receiver, 'regex', scope)) return invoke('regexReplace', args, scope);
      return invoke(name, isGlobal(receiver, 'math', scope) ? args : [receiver, ...args], scope);
    }
    case 'list':
      return listOf(each(node.args));
    case 'map':
      return mapOf(each(node.args.map(([key]) => key)), each(node.args.map(([, value]) => value)));
    case '!_':
    case '-_':
      return call(node.op[0]!, each([node.args]));
    default:
      return operate(node.op, node.args, scope);
  }
}

/** The parser places an operator or a method at its left operand. This is where its own text is. */
function positionOf(node: ASTNode): number {
  if (node.op === '.' || !Array.isArray(node.args) || ['call', 'list', 'map'].includes(node.op)) return node.pos;
  const { end } = node.args[node.op === 'rcall' ? 1 : 0] as ASTNode;
  return end + node.input.slice(end).search(/[^\s).]/);
}

function compile(node: ASTNode, scope: Scope): Term {
  const position = positionOf(node);
  try {
    return located(termOf(node, scope), position);
  } catch (error) {
    throw locate(error, position);
  }
}

function compileText(text: string, table: SourceTable, role: Role, read = new Set<string>()): Term {
  try {
    const term = compile(syntaxOf(text), { text, table, variables: new Map(), read });
    return role === 'filter' ? { type: BOOL, run: truthOf(term) } : term;
  } catch (error) {
    throw error instanceof ParseError ? new Fault(error.summary, error.range?.start) : error;
  }
}

type Role = 'filter' | 'field';

const describe = ({ position = 0, message }: Fault): string => `at position ${position + 1}: ${message}`;

/** Checks an expression against a table. `place` names it in errors: `filter of invoice`. */
export function compileExpression(text: string, table: SourceTable, role: Role, place: string): Expression {
  let term: Term;
  try {
    term = compileText(text, table, role);
  } catch (error) {
    throw error instanceof Fault ? new Stalled('InvalidExpression', `${place}, ${describe(error)}`) : error;
  }
  return {
    type: columnTypeOf(term.type),
    evaluate(read) {
      try {
        return term.json ? (term.json(read) ?? 'null') : jsonOf(term.run(read));
      } catch (error) {
        throw error instanceof Fault ? new SluiceError('ExpressionFailed', `${place}, ${describe(error)}`) : error;
      }
    },
  };
}

const ANY_TABLE: SourceTable = { name: '', object: '', origin: '', columns: [], key: [], open: true };

/** The columns that an expression without a problem reads. */
export function columnsRead(text: string): string[] {
  const read = new Set<string>();
  compileText(text, ANY_TABLE, 'field', read);
  return [...read];
}

/** What is wrong with an expression whatever the table: its syntax, an unknown function, a bad constant. */
export function expressionProblem(text: string, role: Role): string | undefined {
  try {
    compileText(text, ANY_TABLE, role);
    return undefined;
  } catch (error) {
    if (error instanceof Fault) return describe(error);
    throw error;
  }
}
