import { createHash, timingSafeEqual } from 'node:crypto';
import type { FastifyRequest } from 'fastify';

export function presents(request: FastifyRequest, token: string): boolean {
  const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();
  const given = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? '')?.[1];
  return given !== undefined && timingSafeEqual(sha256(given), sha256(token));
}
