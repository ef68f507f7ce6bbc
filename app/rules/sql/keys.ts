// The value of a key, whichever way a statement spells it.
import type { Node } from 'libpg-query';
import { as, nameParts } from './tree.js';

/** How a column compares its values. `any` is for a column whose type is not known. */
export type KeyType = 'any' | 'number' | 'uuid' | 'text' | 'enum' | 'citext' | 'date' | 'boolean';

export interface KeyValue {
  /** Equal for any two literals that may be equal in the database. */
  readonly name: string;
  /** Equal only for two that are. */
  readonly seen: string;
  readonly sql: string;
  readonly node: Node;
}

/** For each type, the casts that leave a value what it was. */
const keepingCasts: Readonly<Record<Exclude<KeyType, 'enum'>, readonly string[]>> = {
  any: ['int2', 'int4', 'int8', 'numeric', 'text', 'varchar', 'uuid', 'citext'],
  number: ['int2', 'int4', 'int8', 'numeric'],
  uuid: ['uuid'],
  text: ['text', 'varchar'],
  citext: ['citext'],
  date: ['date'],
  boolean: ['bool'],
};

const longestKey = 256;

function wholeNumber(text: string): string | undefined {
  if (/^[1-9]\d*$/.test(text)) return text;
  const [, sign, whole] = /^([+-]?)(\d+|0x[\da-f]+|0o[0-7]+|0b[01]+)(?:\.0*)?$/.exec(text.replaceAll('_', '')) ?? [];
  return whole === undefined ? undefined : String(sign === '-' ? -BigInt(whole) : BigInt(whole));
}

function uuidDigits(text: string): string | undefined {
  const hex = text.replace(/^\{|(?<!^)-|\}$/g, '');
  return /^[\da-f]{32}$/.test(hex) ? hex : undefined;
}

const withDashes = (hex: string): string => hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

/** Two literals agree if any usual type would make them equal. Fractions, dates and times have too many spellings. */
function ofAnyType(literal: string): string | undefined {
  const hex = uuidDigits(literal);
  // Without its dashes, a UUID can also be a number.
  if (hex && !/^(\d+(e\d+)?|0b[01]+)$/.test(hex)) return withDashes(hex);
  const text = hex ?? literal;
  const isAmbiguous = /^[+-]?([\d.]+(e[+-]?\d+)?|inf|infinity)$|^\d+[-/.]\d+[-/.]\d|\d:\d/.test(text);
  return wholeNumber(text) ?? (isAmbiguous ? undefined : text);
}

function nameOf(literal: string, isQuoted: boolean, type: KeyType): string | undefined {
  const folded = literal.trim().toLowerCase();
  if (type === 'any') return ofAnyType(folded);
  if (type === 'number') return wholeNumber(folded);
  if (type === 'boolean') return /^(true|false)$/.test(folded) ? folded : undefined;
  if (!isQuoted) return undefined;
  if (type === 'date') return /^\d{4}-\d\d-\d\d$/.test(folded) ? folded : undefined;
  // Beyond ASCII, which letters are equal depends on the database's locale.
  if (type === 'citext') return /^[ -~]*$/.test(literal) ? literal.toLowerCase() : undefined;
  // `char(n)` ignores spaces at the end, and `varchar(n)` drops those that do not fit.
  if (type === 'text' || type === 'enum') return literal.trimEnd();
  const hex = uuidDigits(folded);
  return hex && withDashes(hex);
}

/** `undefined` unless the node is a literal whose value is certain. */
export function keyValue(node: Node | undefined, type: KeyType): KeyValue | undefined {
  if (!node) return undefined;
  const cast = as('TypeCast', node);
  if (cast) {
    const name = nameParts(cast.typeName?.names).at(-1) ?? '';
    // PostgreSQL compares an enum only with its own type.
    if (type === 'enum') return as('A_Const', cast.arg) && keyValue(cast.arg, type);
    const value = keepingCasts[type].includes(name) && !cast.typeName?.typmods ? keyValue(cast.arg, type) : undefined;
    return value && { ...value, node, sql: `(${value.sql})::${name}` };
  }
  const { ival, fval, sval, boolval } = as('A_Const', node) ?? {};
  // The parser leaves out a zero, and `false`.
  const bare = ival ? String(ival.ival ?? 0) : boolval ? String(boolval.boolval ?? false) : fval?.fval;
  const literal = bare ?? sval?.sval;
  if (literal === undefined || literal.length > longestKey || (boolval && type !== 'boolean')) return undefined;
  const name = nameOf(literal, bare === undefined, type);
  if (name === undefined) return undefined;
  const seen = bare === undefined && ['any', 'text', 'enum'].includes(type) ? literal : name;
  return { name, seen, node, sql: bare ?? `'${literal.replaceAll("'", "''")}'` };
}

/** The items of `ARRAY[…]`, or of a plain literal such as `'{1,2}'`, each with the array's cast. */
export function itemsOf(array: Node | undefined): Node[] | undefined {
  const { arg = array, typeName } = as('TypeCast', array) ?? {};
  const [, list] = /^\{([\w,-]+)\}$/.exec(as('A_Const', arg)?.sval?.sval ?? '') ?? [];
  const items =
    list?.split(',').map((sval): Node => ({ A_Const: { sval: { sval } } })) ?? as('A_ArrayExpr', arg)?.elements;
  return typeName ? items?.map((item) => ({ TypeCast: { arg: item, typeName } })) : items;
}
