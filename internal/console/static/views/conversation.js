import { h } from '../dom.js';

export const conversation = () => ({ element: h('div'), update() {} });
