import { h } from '../dom.js';

export const groups = () => ({ element: h('div'), update() {} });
