//! Confidentiality labels in the XML of STANAG 4774, and the security policy files that give them meaning.

mod label;
mod spif;

pub use label::{labels_in, read_label, write_label};
use roxmltree::Node;
pub use spif::read_policy;

/// In any letter case, as labels in the field differ from the schema in that.
fn is_named(node: &Node<'_, '_>, name: &str) -> bool {
    node.is_element() && node.tag_name().name().eq_ignore_ascii_case(name)
}

fn children<'a, 'i>(node: Node<'a, 'i>, name: &str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| is_named(child, name))
}

/// All of it, so that a comment cannot cut a value short.
pub(super) fn text_of(node: Node<'_, '_>) -> String {
    let text: String = node.descendants().filter(Node::is_text).filter_map(|part| part.text()).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
