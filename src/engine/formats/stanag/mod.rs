//! Confidentiality labels in the XML of STANAG 4774, and the security policy files (SPIF) that give them meaning.
//!
//! This module only converts between XML and plain data, and holds no state. What a label allows is decided in
//! `engine::access`.

mod label;
mod spif;

pub use label::{labels_in, read_label, write_label};
use roxmltree::Node;
pub use spif::read_policy;

/// Compares an element's local name in any letter case, because real labels often differ from the schema in that.
fn is_named(node: &Node<'_, '_>, name: &str) -> bool {
    node.is_element() && node.tag_name().name().eq_ignore_ascii_case(name)
}

fn children<'a, 'i>(node: Node<'a, 'i>, name: &str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| is_named(child, name))
}

/// All the text below a node, with its white space collapsed. Text nodes are joined, so that a comment cannot cut a
/// value short.
pub(super) fn text_of(node: Node<'_, '_>) -> String {
    let text: String = node.descendants().filter(Node::is_text).filter_map(|part| part.text()).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
