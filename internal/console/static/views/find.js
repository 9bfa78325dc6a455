import { h } from '../dom.js';

export const find = () => ({ element: h('div'), update() {} });
